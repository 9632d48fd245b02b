from django.db import models


class Customer(models.Model):
    number = models.CharField(max_length=20, unique=True)
    name = models.CharField(max_length=100)
    email = models.EmailField()
    #: The sum of the posted invoices.
    sales = models.DecimalField(max_digits=12, decimal_places=2, default=0, editable=False)

    class Meta:
        ordering = ["number"]

    def __str__(self) -> str:
        return f"{self.number} {self.name}"


class Invoice(models.Model):
    number = models.CharField(max_length=20, unique=True)
    customer = models.ForeignKey(Customer, models.PROTECT, related_name="invoices")
    amount = models.DecimalField(max_digits=12, decimal_places=2)
    due_on = models.DateField()
    posted_on = models.DateField(null=True, blank=True, editable=False)
    reminded_on = models.DateField(null=True, blank=True, editable=False)
    paid_on = models.DateField(null=True, blank=True)

    class Meta:
        ordering = ["number"]

    def __str__(self) -> str:
        return self.number


class EdiLogLine(models.Model):
    """What became of one file from the EDI inbox."""

    file_name = models.CharField(max_length=255)
    received_at = models.DateTimeField(auto_now_add=True)
    problem = models.TextField(blank=True)

    class Meta:
        verbose_name = "EDI log line"

    def __str__(self) -> str:
        return self.file_name
