"""From the text of a date formula to its terms."""

import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from ..translation import gettext as _
from .terms import ENGLISH, Term

MAX_LENGTH = 32
COUNTS = range(10_000)
NUMBERS = {
    "D": range(1, 32),
    "WD": range(1, 8),
    "W": range(1, 54),
    "M": range(1, 13),
    "Q": range(1, 5),
    "Y": range(100),
}
DIGITS = re.compile("[0-9]+")


class DateFormulaError(ValueError):
    """A date formula that cannot be read or applied. `position` counts from 1; 0 means all of it."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


class Token(NamedTuple):
    kind: Literal["sign", "number", "current", "unit", "end"]
    value: str
    position: int


def error_at(formula: str, position: int, cause: str) -> DateFormulaError:
    message = _('Date formula "%(formula)s", position %(position)d: %(cause)s')
    return DateFormulaError(message % {"formula": formula, "position": position, "cause": cause}, position)


def normalized(formula: str) -> str:
    # Some keyboards send Å as A plus a ring.
    return unicodedata.normalize("NFC", formula).strip()


def is_blank(formula: str) -> bool:
    return not formula.replace("<", "").replace(">", "").strip()


@lru_cache(maxsize=1024)
def parse(formula: str, letters: tuple[str, ...] = ENGLISH) -> tuple[tuple[int, Term], ...]:
    """The terms, each with the position at which it starts."""
    text = normalized(formula)
    if len(text) > MAX_LENGTH:
        cause = _("a date formula has at most %(limit)d characters.") % {"limit": MAX_LENGTH}
        raise error_at(text[:MAX_LENGTH] + "…", MAX_LENGTH + 1, cause)
    tokens = deque(_tokens(text, letters))
    terms: list[tuple[int, Term]] = []
    while (start := tokens[0]).kind != "end":
        if start.kind == "sign":
            tokens.popleft()
        elif terms:
            raise error_at(text, start.position, _("every term after the first needs + or - before it."))
        terms.append((start.position, _term(text, tokens, -1 if start.value == "-" else 1)))
    return tuple(terms)


def _tokens(text: str, letters: tuple[str, ...]) -> Iterator[Token]:
    active = letters
    index = 0
    while index < len(text):
        char = text[index]
        width = 1
        if char in "<>":
            active = ENGLISH if char == "<" else letters
        elif char in "+-":
            yield Token("sign", char, index + 1)
        elif digits := DIGITS.match(text, index):
            width = len(digits[0])
            yield Token("number", digits[0], index + 1)
        elif not char.isspace():
            found = [word for word in active if text[index : index + len(word)].upper() == word]
            if not found:
                cause = _('"%(character)s" is not allowed; use numbers, + and -, and %(letters)s.')
                raise error_at(text, index + 1, cause % {"character": char, "letters": ", ".join(active)})
            word = max(found, key=len)  # WD, not W and then D
            english = ENGLISH[active.index(word)]
            width = len(word)
            yield Token("current" if english == "C" else "unit", english, index + 1)
        index += width
    yield Token("end", "", len(text) + 1)


def _term(text: str, tokens: deque[Token], sign: int) -> Term:
    def number(token: Token, allowed: range) -> int:
        if token.kind != "number":
            raise error_at(text, token.position, _("a number is missing."))
        if int(token.value) not in allowed:
            cause = _("the number must be from %(low)d to %(high)d.")
            raise error_at(text, token.position, cause % {"low": allowed[0], "high": allowed[-1]})
        return int(token.value)

    def unit(token: Token) -> str:
        if token.kind != "unit":
            raise error_at(text, token.position, _("a unit is missing, such as the letter for day or month."))
        return token.value

    head = tokens.popleft()
    if head.kind == "number":
        return Term("count", sign, unit(tokens.popleft()), number(head, COUNTS))
    if head.kind == "current":
        return Term("current", sign, unit(tokens.popleft()))
    if head.kind == "unit":
        return Term("numbered", sign, head.value, number(tokens.popleft(), NUMBERS[head.value]))
    raise error_at(text, head.position, _("a term is missing after the sign."))
