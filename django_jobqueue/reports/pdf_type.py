"""Setting text in a PDF: a font for every character, shaping where a script needs it, and line breaks."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from django.utils.translation import gettext as _

from ..exceptions import import_extra
from .cells import ReportError
from .pdf_fonts import InstalledFonts

#: Combining marks, and the scripts that join or reorder their letters or run from right to left.
_NEEDS_SHAPING = re.compile(
    "[\u0300-\u036f\u0590-\u109f\u1100-\u11ff\u1700-\u1cff\ua800-\uabff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U0001efff]"
)
_INVISIBLE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
)
_JOINERS = "\u200c\u200d"


class Typesetter:
    def __init__(self, pdf: Any) -> None:
        self._pdf = pdf
        self._installed = InstalledFonts()
        self._fallbacks: list[str] = []
        self._widths: dict[str, float] = {}
        self._is_shaping = False
        if faces := self._installed.text_family():
            self._family = "text"
            pdf.add_font("text", "", faces[0])
            pdf.add_font("text", "B", faces[1])
            self._printable = set(map(chr, pdf.fonts["text"].cmap.keys() & pdf.fonts["textB"].cmap.keys()))
        else:
            # PDF readers bring this font themselves; it covers Western Europe.
            self._family = "helvetica"
            pdf.core_fonts_encoding = "cp1252"
            self._printable = set(bytes(range(32, 256)).decode("cp1252", "ignore"))
        self._printable.add("\n")

    def use(self, size: float, *, bold: bool = False) -> None:
        self._pdf.set_font(self._family, "B" if bold else "", size)
        self._widths = {}

    def printable(self, text: str, *, may_spell: bool = False) -> str:
        """The text as it is printed. Loads the fonts that it needs, or names the one that is missing.

        With `may_spell`, a character that no font has is given by its number instead.
        """
        text = _INVISIBLE.sub("", "\n".join(text.replace("\t", " ").splitlines()))
        if not text.isascii():
            text = unicodedata.normalize("NFC", text)
        for character in sorted(set(text) - self._printable):
            if character in self._printable or self._load_font_for(character):
                continue
            if character in _JOINERS or character.isspace():
                text = text.replace(character, " " if character.isspace() else "")
            elif may_spell:
                text = text.replace(character, f"[U+{ord(character):04X}]")
            else:
                raise _missing_font(character)
        return text

    def _load_font_for(self, character: str) -> bool:
        path = self._installed.having(character) if self._family == "text" else None
        if path is None:
            return False
        name = f"fallback{len(self._fallbacks)}"
        self._fallbacks.append(name)
        self._pdf.add_font(name, "", path)
        self._pdf.set_fallback_fonts(self._fallbacks, exact_match=False)
        self._printable.update(map(chr, self._pdf.fonts[name].cmap))
        return True

    def width(self, line: str) -> float:
        if self._shape_if_needed(line):
            return float(self._pdf.get_string_width(line))
        for character in set(line) - self._widths.keys():
            self._widths[character] = self._pdf.get_string_width(character)
        return sum(map(self._widths.__getitem__, line))

    def lines(self, text: str, room: float) -> Iterator[str]:
        for paragraph in text.split("\n"):
            if self.width(paragraph) <= room:
                yield paragraph
                continue
            line = ""
            for word in paragraph.split(" "):
                if line and self.width(f"{line} {word}") <= room:
                    line = f"{line} {word}"
                    continue
                if line:
                    yield line
                *full, line = self._pieces(word, room)
                yield from full
            yield line

    def _pieces(self, word: str, room: float) -> list[str]:
        if self.width(word) <= room:
            return [word]
        pieces = [""]
        for character in word:
            is_mark = unicodedata.category(character).startswith("M")
            if pieces[-1] and not is_mark and self.width(pieces[-1] + character) > room:
                pieces.append("")
            pieces[-1] += character
        return pieces

    def draw(self, line: str, x: float, y: float, height: float) -> None:
        if self._shape_if_needed(line) or not line.isascii():
            # Without a context of its own, a fallback font stays on for the text that follows.
            with self._pdf.local_context():
                self._pdf.set_xy(x, y)
                self._pdf.cell(None, height, line)
        else:
            # Several times faster than `cell`, but with no fallback fonts. The baseline is the same.
            self._pdf.text(x, y + height / 2 + 0.3 * self._pdf.font_size, line)

    def _shape_if_needed(self, line: str) -> bool:
        """Shaping is slow, so it is on only for the lines that need it."""
        needed = bool(_NEEDS_SHAPING.search(line))
        if needed != self._is_shaping:
            import_extra("uharfbuzz", "pdf", ReportError)
            self._pdf.set_text_shaping(needed)
            self._is_shaping = needed
        return needed


def _missing_font(character: str) -> ReportError:
    name = unicodedata.name(character, "")
    if name.startswith(("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "IDEOGRAPHIC", "FULLWIDTH", "HALFWIDTH")):
        font = "Noto Sans CJK (fonts-noto-cjk)"
    elif ord(character) >= 0x1F000 and unicodedata.category(character) == "So":
        font = "Symbola (fonts-symbola)"
    else:
        font = "Noto Sans (fonts-noto-core)"
    message = _(
        "No installed font can print “%(character)s” (%(code)s). "
        "Install one that can, such as %(font)s, where the jobs run; or choose Excel or CSV."
    )
    code = f"U+{ord(character):04X} {name}".strip()
    return ReportError(message % {"character": character, "code": code, "font": font})
