"""All that a job does, for every queue alike: append the time to a file."""

import os
import struct
import time

_SLEEP = float(os.environ.get("BENCH_SLEEP", 0))
_FILE = os.open(os.environ["BENCH_STAMPS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def stamp() -> None:
    os.write(_FILE, struct.pack("d", time.monotonic()))
    if _SLEEP:
        time.sleep(_SLEEP)
