from django.db import models


class Note(models.Model):
    """Something for jobs and receivers to write, and for entries to point at."""

    text = models.CharField(max_length=200)
    parent = models.ForeignKey("self", models.CASCADE, null=True)

    def __str__(self):
        return self.text
