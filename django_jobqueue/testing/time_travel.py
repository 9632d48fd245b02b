"""Moving the time forward until the present test ends."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from typing import Any
from unittest import mock

from django.test import TransactionTestCase

from .. import clock

Shift = Callable[[timedelta], object]

#: How far each clock has been moved in this test.
_moved: dict[Shift, timedelta] = {}


def begin() -> None:
    if not clock.is_simulated:
        clock.is_simulated = True
        _move_back_after_this_test()


def move_forward(distance: timedelta) -> None:
    begin()
    shift = _mocked_clock() or _shift_own_clock
    shift(distance)
    _moved[shift] = _moved.get(shift, timedelta()) + distance


def _shift_own_clock(distance: timedelta) -> None:
    clock.offset += distance


def _mocked_clock() -> Shift | None:
    """The clock of time-machine or freezegun, if one is running: moving that lets jobs see the time too."""
    for module, stack, method in (
        ("freezegun.api", "freeze_factories", "tick"),
        ("time_machine", "traveller_stack", "shift"),
        ("time_machine", "coordinates_stack", "shift"),
    ):
        if running := getattr(sys.modules.get(module), stack, None):
            return getattr(running[-1], method, None)
    return None


def _move_back_after_this_test() -> None:
    # Django's runner and pytest-django both end every database test here, and neither sends a signal.
    end_test = TransactionTestCase._post_teardown  # type: ignore[attr-defined]
    patched = ExitStack()

    def move_back_and_end(test: Any) -> None:
        patched.close()
        clock.is_simulated = False
        while _moved:
            shift, distance = _moved.popitem()
            shift(-distance)
        end_test(test)

    patched.enter_context(mock.patch.object(TransactionTestCase, "_post_teardown", move_back_and_end))
