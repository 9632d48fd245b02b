import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command


class Result:
    def __init__(self, arguments):
        out, self.code, self.error = StringIO(), 0, ""
        try:
            call_command("jobqueue", *map(str, arguments), stdout=out, stderr=StringIO())
        except CommandError as error:
            self.code, self.error = error.returncode, str(error)
        self.text = out.getvalue()

    @property
    def json(self):
        return json.loads(self.text)


@pytest.fixture
def jobqueue(db):
    return lambda *arguments: Result(arguments)
