"""Which rule a schedule follows: the first that applies."""

from enum import Enum, auto
from typing import TYPE_CHECKING

from .formula.parser import is_blank

if TYPE_CHECKING:
    from .schedule import Schedule

MINUTES_PER_DAY = 1440


class Kind(Enum):
    ONE_OFF = auto()
    FORMULA = auto()
    CRON = auto()
    WHOLE_DAYS = auto()
    INTERVAL = auto()
    DAILY = auto()
    CONTINUOUS = auto()
    NO_RULE = auto()

    @property
    def uses_weekdays(self) -> bool:
        return self not in (Kind.FORMULA, Kind.CRON)

    @property
    def is_dated(self) -> bool:
        """Its runs belong to dates, so a business calendar can move them."""
        return self in (Kind.FORMULA, Kind.CRON, Kind.WHOLE_DAYS, Kind.DAILY)


def kind_of(schedule: "Schedule") -> Kind:
    if not schedule.recurring:
        return Kind.ONE_OFF
    if not is_blank(schedule.next_run_date_formula):
        return Kind.FORMULA
    if schedule.cron.strip():
        return Kind.CRON
    if schedule.minutes_between_runs:
        return Kind.INTERVAL if schedule.minutes_between_runs % MINUTES_PER_DAY else Kind.WHOLE_DAYS
    if schedule.starting_time is not None:
        return Kind.DAILY
    return Kind.CONTINUOUS if schedule.rerun_delay else Kind.NO_RULE
