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


class Subscriber(models.Model):
    """A customer who rents a tap system, and pays by direct debit each month."""

    number = models.CharField(primary_key=True, max_length=20)
    company = models.ForeignKey(Company, models.PROTECT, related_name="+")
    monthly_fee = models.DecimalField(max_digits=12, decimal_places=2)
    has_mandate = models.BooleanField("has a direct debit mandate", default=True)
    blocked = models.BooleanField(default=False)

    class Meta:
        ordering = ["number"]

    def __str__(self) -> str:
        return self.number


class Bill(models.Model):
    subscriber = models.ForeignKey(Subscriber, models.PROTECT, related_name="bills")
    #: Such as 2026-12.
    month = models.CharField(max_length=7)
    amount = models.DecimalField(max_digits=12, decimal_places=2)
    released = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["subscriber", "month"], name="one_bill_a_month")]

    def __str__(self) -> str:
        return f"{self.subscriber_id} {self.month}"
