"""A django-q2 worker: it claims entries, supervises their jobs and records the outcomes."""

# Tickets that wait in a project's broker name this function by this path.
from .loop import take_ticket

__all__ = ["take_ticket"]
