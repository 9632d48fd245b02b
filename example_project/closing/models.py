from django.db import models


class Company(models.Model):
    code = models.CharField(primary_key=True, max_length=10)
    name = models.CharField(max_length=100)
    #: Postings up to this date are refused.
    locked_until = models.DateField(null=True, blank=True)

    class Meta:
        verbose_name_plural = "companies"
        ordering = ["code"]

    def __str__(self) -> str:
        return self.name


class Line(models.Model):
    company = models.ForeignKey(Company, models.PROTECT, related_name="+")
    posting_date = models.DateField()
    document = models.CharField(max_length=30)
    amount = models.DecimalField(max_digits=12, decimal_places=2)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.document


class JournalLine(Line):
    """Entered during the day."""


class LedgerLine(Line):
    """Posted at night. Nothing but the job queue keeps a line from being posted twice."""


class EdiMessage(Line):
    """A supplier's invoice that the webhook received, and that waits for its import."""


class ExchangeRate(models.Model):
    day = models.DateField()
    currency = models.CharField(max_length=3)
    rate = models.DecimalField(max_digits=12, decimal_places=6)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["day", "currency"], name="one_rate_a_day")]

    def __str__(self) -> str:
        return f"{self.currency} {self.day}"
