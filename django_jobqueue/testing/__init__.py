"""Helpers for a project's own tests. They work in this process and inside the test's transaction."""

from .entries import assert_enqueued, entry_change
from .running import run_due

__all__ = ["assert_enqueued", "entry_change", "run_due"]
