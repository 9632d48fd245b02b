from django import forms

from django_jobqueue import codeunit, report
from tests.support.testapp.models import Note


class NoteOptions(forms.Form):
    title = forms.CharField(required=False)
    notes = forms.ModelMultipleChoiceField(Note.objects.all(), required=False, help_text="Empty means all.")
    first = forms.ModelChoiceField(Note.objects.all(), required=False)


@report("card.notes", "List notes", form=NoteOptions)
def list_notes(job):
    return ["Text"], [(note.text,) for note in job.parameters["notes"] or Note.objects.all()]


@codeunit("card.post", "Post the journal", defaults={"category": "POSTING", "max_attempts": 3})
def post(job):
    pass


@codeunit("card.guarded", "Tidy notes", form=NoteOptions, permissions=["testapp.change_note"])
def tidy_notes(job):
    pass
