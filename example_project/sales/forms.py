"""Request pages: the options of a job, as an ordinary form."""

from django import forms

from .models import Customer


class ReminderOptions(forms.Form):
    grace_days = forms.IntegerField(min_value=0, max_value=365, help_text="Days past the due date.")


class AgingOptions(forms.Form):
    as_of = forms.DateField(required=False, help_text="Empty means the day of the run.")
    period_days = forms.IntegerField(min_value=1, max_value=365, help_text="The width of each column.")
    customers = forms.ModelMultipleChoiceField(
        Customer.objects.all(), required=False, help_text="Empty means all."
    )
