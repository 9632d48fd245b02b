"""A category's `rate_limit`. A claim locks the category's `JobQueueRate` row, so starts come one by one."""

from datetime import datetime, timedelta

from django.utils.translation import gettext as _

from .. import clock, db, formatting, rates
from ..db.pipelines import Pipeline
from ..models import JobQueueCategory, JobQueueRate

RATES = JobQueueRate._meta.db_table
_LONGEST_WAIT = timedelta(days=3650).total_seconds()


def present(database_time: object) -> float:
    """The database's clock decides, so that machines need not agree on the time."""
    return clock.now().timestamp() if clock.is_simulated else float(str(database_time))


def opening(rate_limit: str, last_start: float | None, database_time: object, now: datetime) -> datetime:
    """From when the limit allows a start, by this machine's clock."""
    seconds = rates.seconds_to_wait(rate_limit, last_start or 0, present(database_time))
    return now + timedelta(seconds=min(seconds, _LONGEST_WAIT))


class Permit:
    """The right to the category's next start, until the transaction ends."""

    def __init__(self, pipeline: Pipeline, category: str, rate_limit: str, *, wait: bool = False) -> None:
        self._pipeline = pipeline
        self._rate_limit = rate_limit
        backend = pipeline.backend
        rows = db.rows(JobQueueRate)
        lock = backend.lock_sql if wait else backend.skip_locked_sql
        sql = f"SELECT id, last_start, {backend.epoch_sql} FROM {RATES} e WHERE category = %s {lock}"
        found = pipeline.select(sql, [category]).rows
        if not found and not rows.filter(category=category).exists():
            backend.insert_if_missing(rows, JobQueueRate(category=category), harmless_field="category")
            found = pipeline.select(sql, [category]).rows
        #: Not while another claim has the row, or the gap since the last start is too short.
        self.is_granted = False
        if found:
            self._id, self._last_start, database_time = found[0]
            # That may be the statement's start, from before another claim's commit.
            now = present(database_time)
            now = self._now() if wait or now < self._last_start else now
            self.is_granted = rates.seconds_to_wait(rate_limit, self._last_start, now) <= 0

    def use(self) -> None:
        """Last before the commit, since that is when a run starts."""
        start = rates.counted_start(self._rate_limit, self._last_start, self._now())
        self._pipeline.update(JobQueueRate, self._id, {"last_start": start})

    def _now(self) -> float:
        return present(self._pipeline.select(f"SELECT {self._pipeline.backend.epoch_sql}", []).rows[0][0])


def openings() -> dict[str, datetime]:
    """For each category whose limit has had a start, from when it allows the next. A wait until then is the
    limit's doing, and neither late nor overdue.
    """
    sql = f"""SELECT c.code, c.rate_limit, r.last_start, {db.backend().epoch_sql}
        FROM {JobQueueCategory._meta.db_table} c JOIN {RATES} r ON r.category = c.code
        WHERE c.rate_limit <> '' AND r.last_start > 0"""
    now = clock.now()
    with db.connection().cursor() as cursor:
        cursor.execute(sql)
        return {
            code: opening(rate_limit, last_start, database_time, now)
            for code, rate_limit, last_start, database_time in cursor.fetchall()
            if rates.SPELLING.match(rate_limit)
        }


def holds_back(category: JobQueueCategory) -> bool:
    """Also for a moment after it allows a start, which under a high rate is most of the time."""
    opens_at = openings().get(category.code)
    is_unreadable = not rates.SPELLING.match(category.rate_limit)
    return is_unreadable or bool(opens_at and opens_at > clock.now() - timedelta(seconds=1))


def why_not_now(category: JobQueueCategory) -> str:
    values = {"category": category, "limit": category.rate_limit}
    if not rates.SPELLING.match(category.rate_limit):
        return _("The rate limit “%(limit)s” of its category %(category)s cannot be read.") % values
    reason = _("Its category %(category)s has a rate limit of %(limit)s.") % values
    now = clock.now()
    if (wait := openings().get(category.code, now) - now) < timedelta(seconds=1):
        return reason
    return reason + " " + _("The next start is in %s.") % formatting.rough_duration(wait)
