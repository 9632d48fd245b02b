import shlex
import tomllib

from django_jobqueue.exceptions import EXTRAS, missing_extra
from tests.support.commands import ROOT


def test_the_message_installs_what_the_extra_requires():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert declared["all"] == [f"django-jobqueue[{','.join(EXTRAS)}]"]
    for name in EXTRAS:
        words, command = missing_extra(name).split(": ")
        assert words == f"This needs the {name} extra"
        # Quoted, or a shell would read >= as a redirection.
        assert command == "pip install " + " ".join(map(shlex.quote, declared[name]))
