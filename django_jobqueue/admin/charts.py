"""Geometry for the console's SVG charts. Numbers leave as text, so that no locale gives them a comma."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import Any, NamedTuple

from django.utils.html import strip_tags

from ..models import JobQueueLogEntry
from ..templatetags import jobqueue_console as show


class Bar(NamedTuple):
    x: str
    y: str
    width: str
    height: str
    tone: str
    title: str
    url: str = ""


def percent(share: float) -> str:
    return f"{share * 100:.2f}%"


def bar(slot: int, slots: int, share: float, tone: str, title: str, url: str = "") -> Bar:
    """One that is nearly nothing still shows."""
    height = max(share, 0.04)
    return Bar(
        percent((slot + 0.12) / slots),
        percent(1 - height),
        percent(0.76 / slots),
        percent(height),
        tone,
        title,
        url,
    )


def durations(
    runs: Sequence[JobQueueLogEntry], url: Callable[[JobQueueLogEntry], str] | None, slots: int = 30
) -> dict[str, Any] | None:
    """A bar per run, oldest first: its height is the duration, its colour the outcome."""
    if not runs:
        return None
    lengths = [run.duration for run in runs]
    longest = max(lengths)
    slots = max(len(runs), slots // 2)
    bars = [
        bar(
            slot,
            slots,
            length / longest if longest else 0,
            show.run_tone(run),
            f"{show.run_label(run)} · {show.span(length)} · {strip_tags(show.when(run.started_at))}",
            url(run) if url else "",
        )
        for slot, (run, length) in enumerate(zip(runs, lengths, strict=True))
    ]
    return {
        "bars": bars,
        "count": len(runs),
        "failed": sum(show.run_tone(run) == "bad" for run in runs),
        "longest": longest,
        "typical": median(lengths),  # type: ignore[type-var]
    }
