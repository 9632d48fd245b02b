"""Follows docs/tutorial.md in a new project, with a real dispatcher and a real web server.

A Python block goes to the end of the file that its first line names, a shell block is run, and a text block
is looked for in the dispatcher's output, where "…" is any text. Installing is left to test_install.py.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
from django.utils.html import strip_tags

from tests.support.commands import ROOT
from tests.support.waiting import wait_for

PAGE = (ROOT / "docs/tutorial.md").read_text()
PROGRAMS = {"python": [sys.executable], "django-admin": [sys.executable, "-m", "django"]}
#: What stands in for a person at the keyboard, and for a port that may be taken.
MORE_ARGUMENTS = {
    "createsuperuser": ["--noinput", "--username=admin", "--email=admin@example.com"],
    "runserver": ["127.0.0.1:0", "--noreload"],
}
LEFT_RUNNING = ("run_jobqueue", "runserver")


class Reader:
    def __init__(self, directory, cleanup):
        self.directory, self.cleanup = directory, cleanup
        self.unread = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", PAGE, re.MULTILINE))
        self.processes = {}
        self.browser = cleanup.enter_context(httpx.Client(follow_redirects=True, trust_env=False, timeout=30))
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("DJANGO_")} | {
            "PYTHONPATH": str(ROOT),
            "PYTHONUNBUFFERED": "1",
            "DJANGO_SUPERUSER_PASSWORD": "tutorial",
        }

    def follow(self, heading):
        steps = r"^```(\w+)\n(.*?)^```|press \*\*(.*?)\*\*"
        for language, block, button in re.findall(steps, self.unread.pop(heading), re.MULTILINE | re.DOTALL):
            if button:
                self.press(button)
            elif language == "python":
                with (self.directory / block.splitlines()[0].removeprefix("# ")).open("a") as file:
                    file.write(block)
            else:
                for line in block.splitlines():
                    {"sh": self.type, "text": self.expect}[language](line)

    def type(self, line):
        program, *arguments = shlex.split(line)
        if program == "cd":
            self.directory /= arguments[0]
        elif program in PROGRAMS:
            name = arguments[-1]
            command = [*PROGRAMS[program], *arguments, *MORE_ARGUMENTS.get(name, [])]
            if name in LEFT_RUNNING:
                self.start(name, command)
            else:
                self.run(command)
        elif program != "pip":
            self.run(["sh", "-c", line])

    def run(self, command):
        done = subprocess.run(command, cwd=self.directory, env=self.env, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), command

    def start(self, name, command):
        with (self.directory / f"{name}.log").open("w") as log:
            process = subprocess.Popen(command, cwd=self.directory, env=self.env, stdout=log, stderr=log)
        self.processes[name] = self.cleanup.enter_context(process)
        self.cleanup.callback(process.terminate)
        # pytest shows this if the test fails.
        self.cleanup.callback(lambda: print(self.output(name)))

    def output(self, name):
        return (self.directory / f"{name}.log").read_text()

    def expect(self, line):
        pattern = "^" + ".*".join(map(re.escape, line.split("…"))) + "$"
        wait_for(lambda: re.search(pattern, self.output("run_jobqueue"), re.MULTILINE), what=line)

    def log_in(self):
        server = wait_for(
            lambda: re.search(r"http://127.0.0.1:\d+", self.output("runserver")), what="runserver"
        )
        self.browser.base_url = server[0]
        self.open_the_list()
        self.submit(self.page.url, username="admin", password="tutorial")

    def open_the_list(self):
        self.page = self.browser.get(re.search(r"<http://127.0.0.1:8000(.*?)>", PAGE)[1]).raise_for_status()

    def click(self, caption):
        links = re.findall(r'<a [^>]*?href="([^"]*)"[^>]*>(.*?)</a>', self.page.text, re.DOTALL)
        # The last, because navigation and filters come before a page's content.
        *_, address = (address for address, text in links if strip_tags(text).strip().startswith(caption))
        self.page = self.browser.get(self.page.url.join(address)).raise_for_status()

    def press(self, caption):
        self.submit(re.search(rf'formaction="([^"]*)"[^>]*>{caption}</button>', self.page.text)[1])

    def submit(self, address, **fields):
        fields["csrfmiddlewaretoken"] = self.browser.cookies["csrftoken"]
        self.page = self.browser.post(address, data=fields).raise_for_status()

    def sees(self, text):
        return text in " ".join(strip_tags(self.page.text.replace("<", " <")).split())


@pytest.fixture
def reader(tmp_path):
    with ExitStack() as cleanup:
        yield Reader(tmp_path, cleanup)


def test_the_tutorial_leads_from_startproject_to_one_alert(reader):
    for heading in ("Make a project", "Write a job", "Run it", "Look in the admin"):
        reader.follow(heading)
    reader.log_in()
    assert reader.sees("billing.import_payments Finished")
    for link in ("Import payments", "Log Entries", "Import payments"):
        reader.click(link)
    assert reader.sees("Imported 2 payments.")

    reader.follow("Put it on a schedule")
    reader.open_the_list()
    assert reader.sees("Ready Every day at 06:00")

    reader.click("Morning import")
    reader.follow("Make it fail")
    reader.follow("Get the alert")
    reader.open_the_list()
    reader.click("Morning import")
    assert reader.sees("Error gave up after 3 attempts")
    reader.click("Show Error")
    assert reader.sees("Traceback")

    reader.open_the_list()
    reader.click("Morning import")
    reader.follow("Restart it")
    reader.open_the_list()
    assert reader.sees("Ready Every day at 06:00")

    dispatcher = reader.processes["run_jobqueue"]
    dispatcher.send_signal(signal.SIGINT)
    assert dispatcher.wait(60) == 0
    assert re.findall(r"^Subject: (.*):", reader.output("run_jobqueue"), re.MULTILINE) == [
        "Job failed",
        "Job recovered",
    ]
    assert list(reader.unread) == ["Next"]
