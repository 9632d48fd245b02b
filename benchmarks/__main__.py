"""Builds the benchmark's own environment, with the peers, and runs the measures in it."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PEERS = ["django-ox", "huey", "django-tasks-db", "procrastinate[django]"]


def python_for_django_6() -> str:
    """Two of the peers are backends of `django.tasks`."""
    if sys.version_info >= (3, 12):
        return sys.executable
    pyenv = sorted(map(str, Path.home().glob(".pyenv/versions/3.1[2-9]*/bin/python")), reverse=True)
    for candidate in (*pyenv, *filter(None, (shutil.which(f"python3.{n}") for n in range(19, 11, -1)))):
        if subprocess.run([candidate, "-V"], capture_output=True).returncode == 0:
            return candidate
    sys.exit("The benchmark needs Python 3.12 or newer, for Django 6.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help="Only these; see benchmarks/measures.py.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--environment", type=Path, default=ROOT / ".venv-bench")
    options = parser.parse_args()
    python = options.environment / "bin" / "python"
    if not (marker := options.environment / "installed").exists():
        subprocess.run([python_for_django_6(), "-m", "venv", options.environment], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "-e", f"{ROOT}[postgresql]", *PEERS], check=True
        )
        if subprocess.run([python, "-m", "pip", "install", "-q", "mysqlclient"]).returncode:
            print("mysqlclient did not build, so MariaDB is left out.")
        marker.touch()
    os.chdir(ROOT)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.execv(python, [python, "-m", "benchmarks.measures", str(options.rounds), *options.measures])


main()
