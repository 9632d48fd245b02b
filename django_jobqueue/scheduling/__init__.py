"""Pure calendar logic: no database, no clock, no settings."""

from .formula.calculation import calc_date, to_english, to_language
from .formula.parser import DateFormulaError
from .occurrence import Occurrence
from .schedule import Schedule

__all__ = ["DateFormulaError", "Occurrence", "Schedule", "calc_date", "to_english", "to_language"]
