"""The trouble that a dispatcher's processes have reported lately."""

import time

from ...trouble import STOPS_WORK, Trouble


class Troubles:
    def __init__(self) -> None:
        self._latest: dict[str, tuple[str, float]] = {}

    def note(self, report: Trouble) -> None:
        _message, until = self._latest.get(report.code, ("", 0))
        self._latest[report.code] = report.message, max(until, time.monotonic() + report.seconds)

    def present(self) -> dict[str, str]:
        """Messages by code."""
        now = time.monotonic()
        return {code: message for code, (message, until) in self._latest.items() if now < until}

    def stop_work(self) -> bool:
        return not STOPS_WORK.isdisjoint(self.present())
