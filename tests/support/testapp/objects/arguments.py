from __future__ import annotations

import enum
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal
from uuid import UUID

from django.db import models

from django_jobqueue import codeunit
from tests.support.testapp.models import Note

if TYPE_CHECKING:
    from django_jobqueue import Job

#: The arguments of each run of `everything` in this process.
received = []


class Channel(models.TextChoices):
    MAIL = "mail", "By mail"
    PORTAL = "portal", "Through the portal"


class Paper(enum.Enum):
    A4 = (210, 297)
    A5 = (148, 210)


@codeunit("arguments.send_note", aliases=["arguments.mail_note"], retry_on=[ConnectionError])
def send_note(job: Job, note: Note, cc: list[str] | None = None) -> dict[str, Any]:
    if job.attempt == 1 and note.text == "flaky":
        raise ConnectionError("The mail server is away.")
    if note.text == "wrong":
        raise ValueError("No address.")
    return {"text": note.text, "cc": cc, "total": Decimal("12.50")}


@codeunit("arguments.everything")
async def everything(
    job: Job,
    text: str,
    flag: bool,
    count: int = 3,
    ratio: float = 0.5,
    amount: Decimal | None = None,
    day: date | None = None,
    moment: datetime | None = None,
    hour: time | None = None,
    pause: timedelta = timedelta(minutes=90),
    token: UUID | None = None,
    channel: Channel = Channel.MAIL,
    paper: Paper | None = None,
    copies: Literal[0, 1, 2] = 1,
    urgent: bool | None = None,
    note: Note | None = None,
    notes: list[Note] | None = None,
    lines: list[str] | None = None,
    days: list[date] | None = None,
    channels: list[Channel] | None = None,
    extra: dict[str, Any] | None = None,
    printer=print,
):
    received.append({name: value for name, value in locals().items() if name not in ("job", "printer")})
