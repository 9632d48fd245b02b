"""Keeping the secrets in an entry's parameters out of messages."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from heapq import merge
from itertools import chain, pairwise
from typing import Any

from .. import limits, registry
from ..models import JobQueueEntry, JobQueueLogEntry

MASK = "********"

_SECRET_NAME = re.compile(
    r"pass(?:w|phrase|code)|pwd|secret|token|credential|signature|authori[sz]ation|cookie|kennwort|webhook"
    r"|(?:api|access|private|account|licen[sc]e).?key|(?<![a-z])(?:key|pass|pw|pin|auth|sig|dsn|otp)s?(?![a-z])",
    re.IGNORECASE,
)
_NAMED = re.compile(r"""(?<![\w.-])([\w.-]{1,80})["']?\s{0,3}[=:]\s{0,3}|(?<!\S)(--?[\w-]{1,80})\s+(?!--)""")
_LONGEST_NAME = 90
_SCHEME = re.compile(r"(?:bearer|basic|token)\s+(?=[^\s&;])", re.IGNORECASE)
_QUOTED = re.compile(r""""([^"\\]*(?:\\.[^"\\]*)*)"|'([^']*)'""")
_BARE = re.compile(r"[^\s&;]+")
_UNNAMED = re.compile(r"://[^\s/:@]{0,200}:([^\s/]{1,500})@|\bBearer\s+([\w.~+/=-]{8,})")
#: A shorter secret is masked where it is named, but would hide ordinary words and numbers elsewhere.
_SHORTEST_ELSEWHERE = 4
#: A longer secret is looked for in pieces of this length, which bounds the work at each place in a text.
_PIECE = 32

Span = tuple[int, int]


class _KnownSecrets:
    """Finds any number of secrets in one pass over a text."""

    def __init__(self) -> None:
        self._pieces: set[str] = set()
        #: By the first characters of pieces, their lengths, the longest first.
        self._lengths: dict[str, bytes] = {}

    def add(self, secret: str) -> None:
        if len(secret) < _SHORTEST_ELSEWHERE:
            return
        for start in range(0, len(secret) - _PIECE, _PIECE):
            self._add_piece(secret[start : start + _PIECE])
        self._add_piece(secret[-_PIECE:])

    def _add_piece(self, piece: str) -> None:
        self._pieces.add(piece)
        head = piece[:_SHORTEST_ELSEWHERE]
        lengths = self._lengths.get(head, b"")
        if len(piece) not in lengths:
            self._lengths[head] = bytes(sorted([*lengths, len(piece)], reverse=True))

    def spans(self, text: str) -> Iterator[Span]:
        if not self._pieces:
            return
        for start in range(len(text)):
            for length in self._lengths.get(text[start : start + _SHORTEST_ELSEWHERE], b""):
                if text[start : start + length] in self._pieces:
                    yield start, start + length
                    break


class Masker:
    """Time and memory are linear in the text: this runs in the transaction that records a failure."""

    def __init__(self, source: JobQueueEntry | JobQueueLogEntry) -> None:
        self._known = _KnownSecrets()
        self._password_fields = _password_fields(source)
        self._parameters = self._masked(source.parameters, self._password_fields)
        self._learn_from(source.parameter_string)

    def parameters(self, limit: int = 1000) -> str:
        """As JSON, at most `limit` long. Only what is kept is searched, with enough around it."""
        text = json.dumps(self._parameters, ensure_ascii=False)
        if len(text) <= limit:
            return limits.bounded(_with_masks(text, self._known.spans(text)), limit)
        kept = (limit - len(limits.cut_marker(len(text)))) // 2
        head = self._part(text, 0, kept)
        tail = self._part(text, len(text) - kept, len(text))
        return limits.bounded(head + limits.cut_marker(len(text) - 2 * kept) + tail, limit)

    def parameter(self, name: str, value: Any) -> Any:
        """One parameter's value, in any form, with its secrets masked."""
        return self._masked({name: value}, self._password_fields)[name]

    def _part(self, text: str, start: int, end: int) -> str:
        margin = min(start, _PIECE)
        found = self._known.spans(text[start - margin : end + _PIECE])
        moved = ((max(first - margin, 0), last - margin) for first, last in found)
        return _with_masks(text[start:end], (span for span in moved if span[1] > 0 and span[0] < end - start))

    def text(self, text: str) -> str:
        """The text without what looks like a secret, and without any secret of the parameters."""
        by_pattern = self._learn_from(text)
        return _with_masks(text, merge(by_pattern, self._known.spans(text)))

    def _masked(self, value: Any, secret_keys: Collection[str] = (), *, is_secret: bool = False) -> Any:
        if isinstance(value, dict):
            return {
                key: self._masked(item, is_secret=is_secret or key in secret_keys or _names_a_secret(key))
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._masked(item, is_secret=is_secret) for item in value]
        if is_secret and value not in (None, "") and not isinstance(value, bool):
            # Errors often quote a value as `repr` or JSON spells it.
            text = str(value)
            for spelling in {text, repr(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}:
                self._known.add(spelling)
            return MASK
        return _with_masks(value, self._learn_from(value)) if isinstance(value, str) else value

    def _learn_from(self, text: str) -> list[Span]:
        """Where the text has what looks like a secret. Each is known from then on."""
        spans = [match.span(match.lastindex or 0) for match in _UNNAMED.finditer(text)]
        for start, end in spans:
            self._known.add(text[start:end])
        return sorted([*spans, *self._named_values(text)])

    def _named_values(self, text: str) -> Iterator[Span]:
        names = (name for name in _NAMED.finditer(text) if _names_a_secret(name[1] or name[2]))
        bare_end = 0
        for name, following in pairwise(chain(names, [None])):
            assert name is not None
            start = name.end()
            if scheme := _SCHEME.match(text, start):
                start = scheme.end()
            if quoted := _QUOTED.match(text, start):
                self._known.add(quoted[quoted.lastindex or 0])
                yield quoted.span(quoted.lastindex or 0)
                continue
            # In `key=1,key=2,...` every value runs to the same end, which is looked for only once.
            if start >= bare_end:
                if not (bare := _BARE.match(text, start)):
                    continue
                bare_end = bare.end()
                self._known.add(bare[0])
            own_end = min(bare_end, following.start()) if following else bare_end
            # A value that ends in "=" may itself look like the next name.
            own = text[start:own_end] or text[start : min(start + _LONGEST_NAME, bare_end)].partition(",")[0]
            self._known.add(own.rstrip(","))
            yield start, bare_end


def _with_masks(text: str, spans: Iterable[Span]) -> str:
    """The spans come in the order of their starts. Those that touch share one mask."""
    parts: list[str] = []
    position = 0
    for start, end in spans:
        if start > position or not parts:
            parts += [text[position:start], MASK]
        position = max(position, end)
    return "".join(parts) + text[position:]


def _names_a_secret(name: object) -> bool:
    # `KeyError: 'iban'` names an exception.
    is_exception = str(name).endswith(("Error", "Exception"))
    return not is_exception and bool(_SECRET_NAME.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", str(name))))


def _password_fields(source: JobQueueEntry | JobQueueLogEntry) -> list[str]:
    obj = registry.find(source.object_type, source.object_id)
    fields = getattr(obj and obj.form, "base_fields", {})
    return [name for name, field in fields.items() if getattr(field.widget, "input_type", "") == "password"]
