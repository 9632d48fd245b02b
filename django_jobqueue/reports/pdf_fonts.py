"""Finding the installed fonts, and which of them has a character."""

import os
from collections.abc import Collection
from pathlib import Path

from ..exceptions import import_extra
from .cells import ReportError

#: Text fonts with their bold faces, the best first.
_FAMILIES = {
    "dejavusans.ttf": "dejavusans-bold.ttf",
    "notosans-regular.ttf": "notosans-bold.ttf",
    "liberationsans-regular.ttf": "liberationsans-bold.ttf",
    "arial.ttf": "arial bold.ttf",
}


def directories() -> list[Path]:
    """The usual places on Linux and macOS."""
    data = [
        os.environ.get("XDG_DATA_HOME") or "~/.local/share",
        *(os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share").split(":"),
    ]
    names = [f"{name}/fonts" for name in data]
    names += ["~/.fonts", "~/Library/Fonts", "/Library/Fonts", "/System/Library/Fonts"]
    return [Path(os.path.expanduser(name)) for name in names]


class InstalledFonts:
    def __init__(self) -> None:
        found = (path for directory in directories() for path in directory.rglob("*.[ToOt][Tt][FfCc]"))
        self._paths = sorted(found, key=_plainest_first)
        self._characters: dict[Path, Collection[int]] = {}

    def text_family(self) -> tuple[Path, Path] | None:
        """A regular and a bold face."""
        by_name = {path.name.lower(): path for path in self._paths}
        for regular, bold in _FAMILIES.items():
            if regular in by_name:
                return by_name[regular], by_name.get(bold, by_name[regular])
        return next(((path, path) for path in self._paths if self._has(path, "a")), None)

    def having(self, character: str) -> Path | None:
        return next((path for path in self._paths if self._has(path, character)), None)

    def _has(self, path: Path, character: str) -> bool:
        if path not in self._characters:
            self._characters[path] = _characters_of(path)
        return ord(character) in self._characters[path]


def _plainest_first(path: Path) -> tuple[bool, bool, str]:
    name = path.stem.lower()
    styles = ("bold", "italic", "oblique", "light", "thin", "black", "condensed", "mono", "math", "unifont")
    return any(style in name for style in styles), "sans" not in name, name


def _characters_of(path: Path) -> Collection[int]:
    library = import_extra("fontTools.ttLib", "pdf", ReportError)
    try:
        with path.open("rb") as file:
            font = library.TTFont(file, fontNumber=0, lazy=True)
            # macOS's LastResort has a placeholder for every character.
            if "lastresort" in path.name.lower() or not any(
                table in font for table in ("glyf", "CFF ", "CBDT")
            ):
                return ()
            return frozenset(font.getBestCmap() or ())
    except Exception:
        return ()  # One unreadable font is no reason to do without the others.
