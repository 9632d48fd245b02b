"""The job process's one event loop, so that an async client which a module caches works in every run."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context

from asgiref.sync import SyncToAsync, async_to_sync

#: How long a task that a job left behind gets to end by itself, and then to unwind.
_END_SECONDS = 0.05
_UNWIND_SECONDS = 1.0


def wait_in_new_loop(awaitable: Awaitable[object]) -> object:
    return async_to_sync(_awaited)(awaitable)


async def _awaited(awaitable: Awaitable[object]) -> object:
    return await awaitable


class EventLoop:
    """Starts with the first async job, in a thread of its own."""

    def __init__(self) -> None:
        self.thread: threading.Thread | None = None
        #: One that was cancelled may have been a cached client's, which is then broken.
        self.lost_a_task = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._executor: ThreadPoolExecutor | None = None

    def wait_for(self, awaitable: Awaitable[object]) -> object:
        loop = self._loop or self._start()
        if self._executor is None:
            self._executor = ThreadPoolExecutor()
            loop.set_default_executor(self._executor)
        # `async_to_sync` uses the loop named here, and brings the job's ORM calls back to this thread.
        SyncToAsync.threadlocal.main_event_loop = loop
        SyncToAsync.threadlocal.main_event_loop_pid = os.getpid()
        try:
            return async_to_sync(_awaited)(awaitable)
        finally:
            SyncToAsync.threadlocal.main_event_loop = None

    def end_run(self) -> None:
        """End the run's tasks, and the threads that it got from the loop."""
        if self._loop is None or self._executor is None:
            return
        try:
            ending = asyncio.run_coroutine_threadsafe(_end_tasks(), self._loop)
            self.lost_a_task = ending.result(_END_SECONDS + 2 * _UNWIND_SECONDS)
        except TimeoutError:
            self.lost_a_task = True
        self._executor.shutdown(wait=False, cancel_futures=True)
        self._executor = None

    def _start(self) -> asyncio.AbstractEventLoop:
        loop = self._loop = asyncio.new_event_loop()
        # In an empty context, so that it keeps nothing of the run that starts it.
        self.thread = threading.Thread(target=_run, args=[loop], name="jobqueue-loop", daemon=True)
        Context().run(self.thread.start)
        return loop


def _run(loop: asyncio.AbstractEventLoop) -> None:
    while not loop.is_closed():
        # A job can stop the loop, and so can `sys.exit()` in one of its tasks.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


async def _end_tasks() -> bool:
    """Says whether any had to be cancelled."""

    def others() -> set[asyncio.Task[object]]:
        return asyncio.all_tasks() - {asyncio.current_task()}

    if tasks := others():
        await asyncio.wait(tasks, timeout=_END_SECONDS)
    if tasks := others():
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=_UNWIND_SECONDS)
    return bool(tasks)
