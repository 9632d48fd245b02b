from django.db import models


class Alert(models.Model):
    """A job of the company's own that has failed for good, for someone to look into."""

    raised_at = models.DateTimeField(auto_now_add=True)
    object_number = models.PositiveIntegerField()
    message = models.TextField()
    resolved = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.message
