"""Business Central's date formulas: apply them, and rewrite them between languages."""

import datetime
from collections.abc import Iterable
from contextlib import suppress

from ..days import days_from
from ..translation import gettext as _
from .parser import DateFormulaError, error_at, normalized, parse
from .terms import ENGLISH, Term, letters_of


def calc_date(formula: str, date: datetime.date, language: str = "en") -> datetime.date:
    """Apply `formula`, written in the letters of `language`, to `date`."""
    day = date.date() if isinstance(date, datetime.datetime) else date
    for position, term in parse(formula, letters_of(language)):
        try:
            day = term.apply(day)
        except (ValueError, OverflowError):
            day = datetime.date.min
        if day == datetime.date.min:  # BC's "no date", so itself out of range
            raise error_at(
                normalized(formula), position, _("the date leaves the range 0001-01-02 to 9999-12-31.")
            )
    return day


def next_date(formula: str, day: datetime.date) -> datetime.date | None:
    """The date that follows `day` when an English formula is a recurrence."""
    # CM on the 31st stands still, so try the days after it.
    results = (calc_date(formula, start) for start in days_from(day))
    try:
        return next((result for result in results if result > day), None)
    except DateFormulaError:  # past the year 9999
        return None


def to_english(formula: str, language: str) -> str:
    """The canonical English spelling of a formula typed in `language` or in English."""
    readings: list[str] = []
    errors: list[DateFormulaError] = []
    for letters in (letters_of(language), ENGLISH):
        try:
            readings.append(_spell(parse(formula, letters), ENGLISH))
        except DateFormulaError as error:
            errors.append(error)
    if not readings:
        # The reading that got further is probably the one that was meant.
        raise max(errors, key=lambda error: error.position)
    if readings[0] != readings[-1]:
        message = _(
            'Date formula "%(formula)s" has two meanings. Text inside < > is always English: write '
            "<%(local)s> for what it means in your language, or <%(english)s> for what it means in English."
        )
        raise DateFormulaError(
            message % {"formula": normalized(formula), "local": readings[0], "english": readings[-1]}
        )
    return readings[0]


def to_language(formula: str, language: str) -> str:
    """An English formula as `language` writes it, in a spelling that `to_english` reads back."""
    try:
        terms = parse(formula)
    except DateFormulaError:
        return formula  # a broken value must still show, so that someone can repair it
    english = _spell(terms, ENGLISH)
    # The local spelling can be too long (Finnish VI for W) or have a second meaning.
    for spelling in (_spell(terms, letters_of(language)), english):
        with suppress(DateFormulaError):
            if to_english(spelling, language) == english:
                return spelling
    return f"<{english}>"


def _spell(terms: Iterable[tuple[int, Term]], letters: tuple[str, ...]) -> str:
    local = dict(zip(ENGLISH, letters, strict=True))
    text = ""
    for _position, term in terms:
        unit = local[term.unit]
        forms = {
            "count": f"{term.number}{unit}",
            "current": f"{local['C']}{unit}",
            "numbered": f"{unit}{term.number}",
        }
        text += ("+" if term.sign > 0 else "-") + forms[term.form]
    return text.removeprefix("+")
