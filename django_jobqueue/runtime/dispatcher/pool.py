"""Where the dispatcher's tickets go: to a cluster of its own, or to the project's."""

from typing import Protocol


class ClusterFailed(Exception):
    pass


class Pool(Protocol):
    descriptors: list[int]
    #: Turns in a row that found nothing to claim.
    fruitless: int

    def poll(self) -> bool:
        """Look after the workers. Says whether it is worth looking for work now."""

    def has_room(self) -> bool: ...

    def is_idle(self) -> bool: ...

    def send_ticket(self) -> None: ...

    def stop_by(self, deadline: float) -> None:
        """Start nothing more, and end running jobs by then. Safe in a signal handler."""

    def close(self) -> None: ...
