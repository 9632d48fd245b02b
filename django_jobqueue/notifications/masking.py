"""Keeping the secrets in an entry's parameters out of messages."""

import json
import re
from collections.abc import Collection
from typing import Any

from .. import registry
from ..models import JobQueueEntry, JobQueueLogEntry

MASK = "********"

_SECRET_NAME = re.compile(
    r"pass(?:w|phrase|code)|pwd|secret|token|credential|signature|authori[sz]ation|cookie|kennwort|webhook"
    r"|(?:api|access|private|account|licen[sc]e).?key|(?<![a-z])(?:key|pass|pw|pin|auth|sig|dsn|otp)s?(?![a-z])",
    re.IGNORECASE,
)
_NAMED = re.compile(r"""(?<![\w.-])([\w.-]{1,80})["']?\s{0,3}[=:]\s{0,3}|(?<!\S)(--?[\w-]{1,80})\s+(?!--)""")
_VALUE = re.compile(r"""(?i:(?:bearer|basic|token)\s+)?(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s&;]+))""")
_UNNAMED = re.compile(r"://[^\s/:@]{0,200}:([^\s/]{1,500})@|\bBearer\s+([\w.~+/=-]{8,})")
#: A shorter secret is masked where it is named, but would blot out ordinary words and numbers elsewhere.
_SHORTEST_ELSEWHERE = 4


class Masker:
    def __init__(self, source: JobQueueEntry | JobQueueLogEntry) -> None:
        self._secrets: set[str] = set()
        self._parameters = self._masked(source.parameters, _password_fields(source))
        self._mask_patterns(source.parameter_string)

    def parameters(self) -> str:
        return self._without_known(json.dumps(self._parameters, ensure_ascii=False))

    def text(self, text: str) -> str:
        """The text without what looks like a secret, and without any secret of the parameters."""
        return self._mask_patterns(self._without_known(text))

    def _without_known(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_ELSEWHERE:
                text = text.replace(secret, MASK)
        return text

    def _masked(self, value: Any, secret_keys: Collection[str] = (), *, is_secret: bool = False) -> Any:
        if isinstance(value, dict):
            return {
                key: self._masked(item, is_secret=is_secret or key in secret_keys or _names_a_secret(key))
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._masked(item, is_secret=is_secret) for item in value]
        if is_secret and value not in (None, "") and not isinstance(value, bool):
            # Errors often quote a value as `repr` spells it.
            self._secrets |= {str(value), repr(str(value))[1:-1]}
            return MASK
        return self._mask_patterns(value) if isinstance(value, str) else value

    def _mask_patterns(self, text: str) -> str:
        found = list(_UNNAMED.finditer(text))
        for name in _NAMED.finditer(text):
            if _names_a_secret(name[1] or name[2]) and (value := _VALUE.match(text, name.end())):
                found.append(value)
        parts = []
        position = 0
        for start, end in sorted(match.span(match.lastindex or 0) for match in found):
            self._secrets.add(text[start:end])
            if start >= position:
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
