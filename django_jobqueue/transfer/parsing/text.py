"""From bytes to text, and text that survives a spreadsheet."""

import codecs
import re
import unicodedata

import chardet
from django.utils.translation import gettext as _

from ..rows import ImportFile, TransferError, printable

_SAMPLES = 8
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_CONVERTIBLE_WORD = re.compile(
    r"e|t|z|[ap]m?|(jan|feb|m[aä]r|apr|ma[yi]|ju[nl]|aug|sep|o[ck]t|nov|de[cz])\w*"
)


def decode(data: bytes, encoding: str, import_file: ImportFile, option: str) -> str:
    """`option` is what the reader calls the place for `encoding`, which a byte order mark overrules."""
    if data.startswith(_BYTE_ORDER_MARKS):
        encoding = ""
    # Left to choose among all, chardet takes short Windows texts for the code pages of DOS and old Macs.
    era = chardet.EncodingEra.MODERN_WEB
    name = (
        encoding
        or chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1, prefer_superset=True)["encoding"]
        or "utf-8"
    )
    try:
        text = data.decode(name).lstrip("\ufeff")
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        message = _(
            "Line %(line)d is not valid %(encoding)s. Save the file as UTF-8, or name its encoding, "
            "such as cp1252, cp1250 or cp1251, with %(option)s."
        )
        raise TransferError(message % {"line": line, "encoding": name, "option": option}) from None
    except (LookupError, ValueError):
        raise TransferError(_("“%s” is not a known encoding.") % printable(name)) from None
    is_guess = not (encoding or name.lower().startswith("utf"))
    import_file.encoding = "ASCII" if is_guess and text.isascii() else printable(name)
    if is_guess and not text.isascii():
        message = _(
            "The file was read as %(encoding)s, as in “%(sample)s”. If that is wrong, name the right "
            "encoding with %(option)s."
        )
        import_file.note(message % {"encoding": name, "sample": _samples(text), "option": option})
    return text


def _samples(text: str) -> str:
    """A word for each of the first few characters that another encoding would read differently."""
    characters = sorted((each for each in set(text) if not each.isascii()), key=text.index)
    words: list[str] = []
    for character in characters:
        if len(words) < _SAMPLES and character not in "".join(words):
            place = text.index(character)
            around = text[max(place - 20, 0) : place + 21]
            words += re.findall(rf"\w*{re.escape(character)}\w*", around)[:1]
    return ", ".join(words)


def normalized(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _needs_apostrophe(text: str) -> bool:
    """Whether a spreadsheet would evaluate or convert the text, or `normalized` would change it."""
    text = text.lstrip("'")
    plain = unicodedata.normalize("NFKC", text).lower()
    if text != normalized(text) or plain.startswith((*"=+-@#", "<r>")):
        return True
    if plain in ("true", "false", "wahr", "falsch"):
        return True
    if re.fullmatch(r"0|[1-9][0-9]{0,10}", text) or "*" in text or text.startswith(("{", "[")):
        return False
    words = re.findall(r"[^\W\d]+", plain)
    return bool(re.search(r"\d", plain)) and all(map(_CONVERTIBLE_WORD.fullmatch, words))


def for_csv(text: str) -> str:
    return f"'{text}" if _needs_apostrophe(text) else text


def for_workbook(text: str) -> str:
    """A workbook's cells have types, so few texts need the apostrophe. XlsxWriter takes <r> for markup."""
    return f"'{text}" if from_cell(text) != text or text.startswith("<r>") else text


def from_cell(text: str) -> str:
    """Undoes both of the above. An apostrophe that protects nothing is part of the text."""
    text = text.lstrip()
    return text[1:] if text.startswith("'") and _needs_apostrophe(text) else normalized(text)


def with_xml_escapes(text: str) -> str:
    unwritable = "\x00-\x08\x0b-\x1f\ufffe\uffff"
    pattern = f"[{unwritable}]|_(?=x[0-9A-Fa-f]{{4}}[_{unwritable}])"
    return re.sub(pattern, lambda match: f"_x{ord(match[0]):04X}_", text)


def without_xml_escapes(text: str) -> str:
    """Workbooks and OData write some characters as _x0020_."""
    return re.sub(r"_x([0-9A-Fa-f]{4})_", lambda match: chr(int(match[1], 16)), text)
