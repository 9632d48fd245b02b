from collections.abc import Callable, Container
from datetime import date
from functools import lru_cache
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from .. import db
from ..db import transactions
from ..exceptions import missing_extra
from .base import QueueModel


def _saturday_and_sunday() -> list[int]:
    return [6, 7]


class JobQueueCalendar(QueueModel):
    """The days on which a company is closed."""

    code = models.CharField(_("Code"), primary_key=True, max_length=50)
    description = models.CharField(_("Description"), max_length=250, blank=True)
    country = models.CharField(
        _("Country"), max_length=3, blank=True, help_text=_("Its public holidays are closed. For example DE.")
    )
    region = models.CharField(_("Region"), max_length=50, blank=True, help_text=_("For example BY."))
    weekend_days = models.JSONField(
        _("Weekend Days"), default=_saturday_and_sunday, blank=True, help_text=_("Monday is 1, Sunday is 7.")
    )
    closed_days = models.JSONField(
        _("Closed Days"), default=list, blank=True, help_text=_("The company's own, as YYYY-MM-DD.")
    )

    class Meta:
        verbose_name = _("Job Queue Calendar")
        verbose_name_plural = _("Job Queue Calendars")
        ordering = ["code"]

    def __str__(self) -> str:
        return self.description or self.code

    def save(self, **kwargs: Any) -> None:
        from ..lifecycle import replanning

        self.clean()
        self.clean_fields()
        with transactions.write():
            before = db.rows(JobQueueCalendar).filter(pk=self.pk).first()
            super().save(**kwargs)
            if before and before._rules() != self._rules():
                replanning.after_calendar_edit(self.pk)

    def clean(self) -> None:
        days = self.weekend_days or []
        if not isinstance(days, list | tuple | set) or not all(day in range(1, 8) for day in days):
            raise ValidationError({"weekend_days": gettext("Give a list of numbers from 1 to 7.")})
        self.weekend_days = sorted(set(map(int, days)))
        if len(self.weekend_days) == 7:
            raise ValidationError({"weekend_days": gettext("At least one weekday must be a working day.")})
        try:
            closed = {date.fromisoformat(str(day)).isoformat() for day in self.closed_days or []}
        except (TypeError, ValueError):
            raise ValidationError({"closed_days": gettext("Give a list of dates, as YYYY-MM-DD.")}) from None
        self.closed_days = sorted(closed)
        self.country = str(self.country or "").strip().upper()
        self.region = str(self.region or "").strip()
        if self.region and not self.country:
            raise ValidationError({"country": gettext("A region needs its country.")})
        self.region = _proper_region(self.country, self.region)
        _public_holidays(self.country, self.region)

    def is_closed(self, day: date) -> bool:
        return self._closed_test()(day)

    def _rules(self) -> tuple[Any, ...]:
        return self.country, self.region, frozenset(self.weekend_days), frozenset(map(str, self.closed_days))

    def _closed_test(self) -> Callable[[date], bool]:
        return _closed_test(*self._rules())


@lru_cache(maxsize=64)
def _closed_test(
    country: str, region: str, weekend: frozenset[int], closed: frozenset[str]
) -> Callable[[date], bool]:
    public = _public_holidays(country, region)
    return lambda day: day.isoweekday() in weekend or day.isoformat() in closed or day in public


def _proper_region(country: str, region: str) -> str:
    """As the `holidays` library spells it. Some of its codes are not in capitals."""
    if not region:
        return region
    national: Any = _public_holidays(country, "")
    names = [*national.subdivisions, *national.subdivisions_aliases]
    return next((name for name in names if name.casefold() == region.casefold()), region)


def _public_holidays(country: str, region: str) -> Container[date]:
    if not country:
        return ()
    try:
        import holidays
    except ImportError:
        raise ValidationError({"country": missing_extra("calendars")}) from None
    if country not in holidays.list_supported_countries():
        raise ValidationError({"country": gettext("No holidays are known for the country “%s”.") % country})
    try:
        return holidays.country_holidays(country, subdiv=region or None)
    except NotImplementedError:
        known = ", ".join(holidays.list_supported_countries()[country])
        message = gettext("“%(region)s” is not one of this country's regions: %(known)s.")
        raise ValidationError({"region": message % {"region": region, "known": known}}) from None
