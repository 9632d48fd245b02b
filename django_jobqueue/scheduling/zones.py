"""Between wall-clock times and instants. Instants are always in UTC, where arithmetic is safe."""

from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

TICK = timedelta(microseconds=1)
SECOND = timedelta(seconds=1)
DAY = timedelta(days=1)


@lru_cache(maxsize=1024)
def find_zone(name: str) -> ZoneInfo | None:
    """In any letter case."""
    return _load(name) or _load(_names().get(str(name).lower(), ""))


def proper_name(name: str) -> str:
    """The zone's name as the time zone database spells it. An unknown one stays as it is."""
    zone = find_zone(name) if name else None
    return zone.key if zone else name


@cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _load(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name)
    except Exception:  # the name is used as a path and as a module, and fails in the ways of both
        return None


def utc(moment: datetime) -> datetime:
    if moment.tzinfo is None:
        # astimezone() would silently take the machine's zone.
        raise ValueError(f"{moment} has no time zone.")
    return moment.astimezone(UTC)


def wall_clock(at: datetime, zone: ZoneInfo) -> datetime:
    return at.astimezone(zone).replace(tzinfo=None, fold=0)


def instant(day: date, time_of_day: time, zone: ZoneInfo) -> datetime:
    """A repeated time counts the first time; one that is skipped becomes the end of the gap."""
    local = datetime.combine(day, time_of_day, zone)
    late = local.replace(fold=0).astimezone(UTC)
    early = local.replace(fold=1).astimezone(UTC)
    if late <= early:
        return late
    # In a gap the two folds lie on either side of the change, which zoneinfo does not reveal.
    early = early.replace(microsecond=0)
    late = late.replace(microsecond=0)
    new_offset = late.astimezone(zone).utcoffset()
    while late - early > SECOND:
        middle = early + (late - early) // SECOND // 2 * SECOND
        if middle.astimezone(zone).utcoffset() == new_offset:
            late = middle
        else:
            early = middle
    return late


def first_day_reaching(at: datetime, zone: ZoneInfo) -> date:
    """No earlier day has a time or a window that reaches `at`.

    Two days back: one for a window that crosses midnight, one for a zone that skipped a whole day.
    """
    return date.fromordinal(max(at.astimezone(zone).toordinal() - 2, 1))
