"""Neither table has a unique constraint: a duplicate must show, not fail."""

from django.db import models


class LedgerLine(models.Model):
    job = models.TextField()
    number = models.IntegerField()

    def __str__(self):
        return f"{self.job} {self.number}"


class Verdict(models.Model):
    """Written in the transaction that records an outcome: it tells which of the journal's notes committed."""

    token = models.TextField()

    def __str__(self):
        return self.token
