"""Prints each requirement of the package and of its extras, pinned to its lower bound."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
requirements = project["dependencies"]
for extra in sorted(extras.keys() - {"all", "test", "lint"}):
    requirements += extras[extra]
for requirement in requirements:
    if not (found := re.match(r"(.+?)>=([\w.]+)", requirement)):
        raise SystemExit(f"{requirement} has no lower bound.")
    print(f"{found[1]}=={found[2]}")
