"""One planned run of a schedule."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from .zones import utc


@dataclass(frozen=True)
class Occurrence:
    #: When it runs, in UTC.
    at: datetime
    #: The nominal local date and time that the next occurrence counts from, so that a
    #: daylight-saving gap or a move off a closed day does not shift later ones.
    anchor: datetime
    #: The local time of an earlier run that a closed day or window ruled out. It is back if that day opens.
    ruled_out: datetime | None = field(default=None, compare=False)

    def dump(self) -> str:
        """At most 80 characters."""
        text = f"{utc(self.at).isoformat()} {self.anchor.isoformat()}"
        return f"{text} {self.ruled_out.isoformat(timespec='seconds')}" if self.ruled_out else text

    @classmethod
    def load(cls, text: str) -> Self:
        """Raises ValueError for text that `dump` did not write."""
        at, anchor, *ruled_out = map(datetime.fromisoformat, text.split(" ", 2))
        return cls(utc(at), anchor, *ruled_out)
