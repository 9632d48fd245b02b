"""The one line that `run_jobqueue` prints for each run."""

from django.utils import timezone

from ... import clock
from ...lifecycle.claim import Run
from ...lifecycle.finish import RELEASED, Outcome
from ...models import Cause, JobQueueEntry, Status


def plain(text: str, limit: int) -> str:
    """One line, without the control characters that could steer a terminal."""
    if not text.isprintable():
        text = "".join(character if character.isprintable() else " " for character in text[: limit + 1])
    return text if len(text) <= limit else text[: limit - 3] + "..."


def describe(run: Run, outcome: Outcome, after: JobQueueEntry | None, seconds: float) -> str:
    entry = run.entry
    word = "ok" if not outcome.cause else "failed" if outcome.cause == Cause.EXCEPTION else str(outcome.cause)
    # Not `formatting`: this runs for every job, and log readers expect one fixed form.
    now = clock.now().astimezone(timezone.get_default_timezone())
    name = f"{plain(entry.description, 60)} ({entry.object_type} {plain(entry.object_id, 60)})"
    line = f"{now:%Y-%m-%d %H:%M:%S}  {word:<8} {name}  {seconds:.2f} s"
    if outcome.snooze is not None:
        return f"{line}  snoozed: {plain(outcome.message, 160)}"
    if not outcome.cause:
        return f"{line}  nothing to do" if outcome.nothing_to_do else line
    attempt = f"attempt {run.info.attempt} of {max((after or entry).max_attempts, 1)}"
    return f"{line}  {attempt}, {_consequence(outcome, after)}: {plain(outcome.message, 160)}"


def _consequence(outcome: Outcome, entry: JobQueueEntry | None) -> str:
    if entry is None:
        return "already recorded"
    if entry.cancelled:
        return "cancelled"
    if (outcome.requeue or outcome.cause == RELEASED) and entry.status == Status.READY:
        return "requeued"
    if entry.status == Status.READY and entry.earliest_start:
        wait = (clock.aware(entry.earliest_start) - clock.now()).total_seconds()
        return f"retrying in {max(wait, 0):.0f} s"
    return "gave up" if entry.status == Status.ERROR else "on hold"
