"""The letters that a date formula is written in, per language."""

ENGLISH = ("C", "D", "WD", "W", "M", "Q", "Y")

# In the order of ENGLISH: current, day, weekday, week, month, quarter, year.
LETTERS: dict[str, tuple[str, ...]] = {
    "en": ENGLISH,
    "cs": ("B", "D", "DT", "T", "M", "K", "R"),
    "da": ("L", "D", "UD", "U", "M", "K", "Å"),
    "de": ("L", "T", "WT", "W", "M", "Q", "J"),
    "es": ("P", "D", "DS", "S", "M", "T", "A"),
    "fi": ("N", "P", "VP", "VI", "K", "Q", "V"),
    "fr": ("F", "J", "JS", "S", "M", "T", "A"),
    "is": ("L", "D", "VD", "V", "M", "F", "Á"),
    "it": ("C", "G", "GS", "S", "M", "T", "A"),
    "nb": ("N", "D", "UD", "U", "M", "K", "Å"),
    "nl": ("L", "D", "WD", "W", "M", "K", "J"),
    "pl": ("B", "D", "DT", "T", "M", "K", "R"),
    "pt": ("C", "D", "DS", "S", "M", "T", "A"),
    "sv": ("L", "D", "VD", "V", "M", "K", "Å"),
}

ALIASES = {"no": "nb", "nn": "nb"}


def letters_of(language: str | None) -> tuple[str, ...]:
    """The letters for a code such as "de", "de-at" or "pt_BR"; English if it has none of its own."""
    code = (language or "en").lower().replace("_", "-").partition("-")[0]
    return LETTERS.get(ALIASES.get(code, code), ENGLISH)
