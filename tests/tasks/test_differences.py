"""What the docs say of our backend, beside Django's immediate one."""

import asyncio
import sys
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError

from django_jobqueue import GiveUp
from django_jobqueue.lifecycle.claim import Run
from django_jobqueue.runtime.job import call
from django_jobqueue.testing import run_due
from tests.support import staging
from tests.support.shop.tasks import echo
from tests.tasks.framework import IMMEDIATE, OURS, task

ENDINGS = {
    "a tuple and bytes": lambda: (b"a", None),
    "a decimal": lambda: Decimal(1),
    "exit 1": lambda: sys.exit(1),
    "exit 0": lambda: sys.exit(0),
    "a number as key": lambda: {1: 2},
    "infinity": lambda: float("inf"),
    "NUL": lambda: "\0",
}


def end(how):
    return ENDINGS[how]()


async def end_async(how):
    return ENDINGS[how]()


async def name_the_loop():
    return vars(asyncio.get_running_loop()).get("name")


@pytest.mark.parametrize("function", [end, end_async])
def test_how_a_task_ends(db, settings, function):
    def outcome(how, backend):
        result = task(backend=backend)(function).enqueue(how)
        if backend == "default":
            run_due()
            result.refresh()
        return result.errors[0].exception_class if result.errors else result.return_value

    settings.TASKS = {"default": OURS, "djangos": IMMEDIATE}
    assert {how: (outcome(how, "djangos"), outcome(how, "default")) for how in ENDINGS} == {
        "a tuple and bytes": (["a", None], ["a", None]),
        "a decimal": (TypeError, TypeError),
        "exit 1": (SystemExit, SystemExit),
        "exit 0": (SystemExit, None),
        "a number as key": ({1: 2}, {"1": 2}),
        "infinity": (float("inf"), ValueError),
        "NUL": ("\0", GiveUp),
    }


def interrupt():
    raise KeyboardInterrupt


def test_an_interrupt_fails_the_task(transactional_db):
    task(interrupt).enqueue()
    run = staging.claimer().claim()
    assert call.perform(run.entry, run.info, None)[0].message == "KeyboardInterrupt"


def test_nul_is_no_argument(db):
    with pytest.raises(ValidationError, match="NUL"):
        echo.enqueue("\0")


def test_nan_is_no_argument():
    with pytest.raises(ValueError, match="JSON"):
        echo.enqueue(float("nan"))


def test_an_async_task_runs_in_the_loop_of_its_process(transactional_db):
    async def name_it():
        asyncio.get_running_loop().name = "shared"

    task(name_the_loop).enqueue()
    run = staging.claimer().claim()
    assert isinstance(run, Run)
    with asyncio.Runner() as runner:
        runner.run(name_it())
        outcome, _error = call.perform(run.entry, run.info, None, wait_for=runner.run)
    assert outcome.result == "shared"
