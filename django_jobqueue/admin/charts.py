"""Geometry for the console's SVG charts. Numbers leave as text, so that no locale gives them a comma."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from statistics import median
from typing import Any, NamedTuple

from django.utils import formats, timezone

from ..formatting import local_time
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


def axis(moments: list[tuple[float, datetime]], pattern: str) -> list[tuple[str, str]]:
    return [(percent(at), formats.date_format(timezone.localtime(moment), pattern)) for at, moment in moments]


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
    lengths = [timedelta() if show.is_silent(run) else run.duration for run in runs]
    known = [length for run, length in zip(runs, lengths, strict=True) if not show.is_silent(run)]
    longest = max(lengths)
    slots = max(len(runs), slots // 2)
    bars = [
        bar(
            slot,
            slots,
            length / longest if longest else 0,
            show.run_tone(run),
            " · ".join(filter(None, [show.run_label(run), show.run_length(run), local_time(run.started_at)])),
            url(run) if url else "",
        )
        for slot, (run, length) in enumerate(zip(runs, lengths, strict=True))
    ]
    return {
        "bars": bars,
        "count": len(runs),
        "failed": sum(show.run_tone(run) == "bad" for run in runs),
        "longest": max(known, default=None),
        "typical": median(known) if known else None,  # type: ignore[type-var]
    }
