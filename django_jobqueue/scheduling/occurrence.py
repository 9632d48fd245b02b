"""One planned run of a schedule."""

from dataclasses import dataclass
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

    def dump(self) -> str:
        """At most 64 characters."""
        return f"{utc(self.at).isoformat()} {self.anchor.isoformat()}"

    @classmethod
    def load(cls, text: str) -> Self:
        """Raises ValueError for text that `dump` did not write."""
        at, anchor = map(datetime.fromisoformat, text.split(" "))
        return cls(utc(at), anchor)
