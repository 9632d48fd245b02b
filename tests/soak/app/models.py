"""Neither table has a unique constraint: a duplicate must show, not fail."""

from django.db import models


class LedgerLine(models.Model):
    job = models.TextField()
    number = models.IntegerField()

    def __str__(self):
        return f"{self.job} {self.number}"


class Verdict(models.Model):
    """A receiver writes it in the transaction of an outcome: it tells which of its notes committed."""

    token = models.TextField()

    def __str__(self):
        return self.token
