"""From bytes to text, and text that survives a spreadsheet."""

import codecs
import re
import unicodedata
from collections.abc import Callable

from django.utils.translation import gettext as _

from ..rows import TransferError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
#: What other code pages look like when read as Windows-1252: no Western word is spelled so.
_NOT_WESTERN = re.compile(r"[^\x00-\x7f]{4}|[a-z][ŠŸŒŽÀ-Þƒ†‡‰„]|[a-z][”³¹¿]\w|[ÂÃ][^\x00-\x7fÀ-ÿ]")
_CONVERTIBLE_WORD = re.compile(
    r"e|t|z|[ap]m?|(jan|feb|m[aä]r|apr|ma[yi]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])\w*"
)


def decode(data: bytes, encoding: str, note: Callable[[str], None]) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), encoding) or _utf_16(data)
    try:
        return data.decode(encoding or "utf-8").lstrip("\ufeff")
    except LookupError:
        raise TransferError(_("“%s” is not a known encoding.") % encoding) from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
    text = data.decode("cp1252", errors="replace")
    if encoding or "\ufffd" in text or _NOT_WESTERN.search(text):
        message = _(
            "Line %(line)d is not valid %(encoding)s. Save the file as UTF-8, or name its encoding "
            "(--encoding), such as cp1252, cp1250 or cp1251."
        )
        raise TransferError(message % {"line": line, "encoding": encoding or "UTF-8"})
    sample = re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text)
    note(_("The file is not UTF-8 and was read as Windows-1252, as in “%s”.") % (sample and sample[0]))
    return text


def _utf_16(data: bytes) -> str:
    """Without a mark, it shows in the zero bytes of the ASCII characters."""
    head = data[:200]
    for name, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if high_bytes.count(0) > len(head) // 4:
            return name
    return ""


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _is_fragile(text: str) -> bool:
    """Whether a spreadsheet would evaluate or convert the text, or `tidy` would change it."""
    text = text.lstrip("'")
    plain = unicodedata.normalize("NFKC", text).lower()
    if text != tidy(text) or plain.startswith((*"=+-@#", "<r>")):
        return True
    if plain in ("true", "false", "wahr", "falsch"):
        return True
    if re.fullmatch(r"0|[1-9][0-9]{0,10}", text) or "*" in text or text.startswith(("{", "[")):
        return False
    words = re.findall(r"[^\W\d]+", plain)
    return bool(re.search(r"\d", plain)) and all(map(_CONVERTIBLE_WORD.fullmatch, words))


def for_csv(text: str) -> str:
    return f"'{text}" if _is_fragile(text) else text


def for_workbook(text: str) -> str:
    """A workbook's cells have types, so few texts need the apostrophe. XlsxWriter takes <r> for markup."""
    return f"'{text}" if from_cell(text) != text or text.startswith("<r>") else text


def from_cell(text: str) -> str:
    """Undoes both of the above. An apostrophe that protects nothing is part of the text."""
    text = text.lstrip()
    return text[1:] if text.startswith("'") and _is_fragile(text) else tidy(text)


def with_xml_escapes(text: str) -> str:
    unwritable = "\x00-\x08\x0b-\x1f\ufffe\uffff"
    pattern = f"[{unwritable}]|_(?=x[0-9A-Fa-f]{{4}}[_{unwritable}])"
    return re.sub(pattern, lambda match: f"_x{ord(match[0]):04X}_", text)


def without_xml_escapes(text: str) -> str:
    """Workbooks and OData write some characters as _x0020_."""
    return re.sub(r"_x([0-9A-Fa-f]{4})_", lambda match: chr(int(match[1], 16)), text)
