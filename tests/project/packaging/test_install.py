"""What a new user does: install into an empty environment, add two lines, and run a job."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from tests.support.commands import ROOT

pytestmark = pytest.mark.timeout(600)

JOBS = """
from pathlib import Path
from django_jobqueue import codeunit

@codeunit(50100, "Greet")
def greet(job):
    Path("greeting.txt").write_text(f"Hello, {job.parameter_string}")
"""
ENQUEUE = "from django_jobqueue import enqueue; enqueue(('codeunit', 50100), parameter_string='world')"
OPEN_THE_ADMIN = """
from django.contrib.auth.models import User
from django.test import Client
client = Client(SERVER_NAME="localhost")
client.force_login(User.objects.create_superuser("admin"))
print(client.get("/admin/django_jobqueue/jobqueueentry/").content.decode())
"""


def run(*command, cwd):
    """The command's output, with nothing of this checkout in its reach."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(("DJANGO_", "PYTHON", "GIT_"))}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree as it is, so that uncommitted changes are tested too."""
    if not (ROOT / ".git").exists():
        pytest.skip("The git repository is missing.")
    copy = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    settings = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run("git", *settings, "commit", "-m", "Copy", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", repository, cwd=directory)
    (built,) = directory.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def environment(repository, tmp_path_factory):
    """A new virtual environment, with the package installed from git."""
    directory = tmp_path_factory.mktemp("venv")
    venv.create(directory, symlinks=True)
    pip = (sys.executable, "-m", "pip", "--python", directory / "bin/python")
    run(*pip, "install", "--no-compile", f"git+{repository.as_uri()}", cwd=directory)
    return directory


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel, repository):
    shipped = set(zipfile.ZipFile(wheel).namelist())
    metadata = {name for name in shipped if ".dist-info/" in name}
    sources = run("git", "ls-files", "django_jobqueue", cwd=repository).stdout.splitlines()
    assert shipped - metadata == set(sources)
    for part in (
        "/py.typed",
        "/templates/",
        "/static/",
        "/django.mo",
        "/migrations/0001",
        "/licenses/LICENSE",
    ):
        assert any(part in name for name in shipped), part


def test_git_installs_what_the_wheel_holds(environment, wheel):
    """Requirements and entry points too, so what works after one install works after the other."""
    (packages,) = environment.glob("lib/python*/site-packages")
    with zipfile.ZipFile(wheel) as shipped:
        names = [name for name in shipped.namelist() if not name.endswith("/RECORD")]
        assert [name for name in names if (packages / name).read_bytes() != shipped.read(name)] == []
    installed = (path for path in packages.glob("django_jobqueue/**/*") if path.is_file())
    assert {str(path.relative_to(packages)) for path in installed if path.suffix != ".pyc"} <= set(names)


def test_a_new_project_runs_a_job(environment, tmp_path):
    python, site = environment / "bin/python", tmp_path / "shop"
    run(python, "-m", "django", "startproject", "shop", cwd=tmp_path)
    (site / "billing").mkdir()
    (site / "billing/__init__.py").touch()
    (site / "billing/jobs.py").write_text(JOBS)
    with (site / "shop/settings.py").open("a") as settings:
        settings.write('INSTALLED_APPS += ["billing"]\nINSTALLED_APPS += ["django_jobqueue", "django_q"]\n')

    def manage(*arguments):
        done = run(python, "manage.py", *arguments, cwd=site)
        assert done.stderr == "", "No warning is printed."
        return done.stdout

    manage("migrate")
    manage("shell", "-c", ENQUEUE)
    assert "Greet (codeunit 50100)" in manage("run_jobqueue", "--burst")
    assert (site / "greeting.txt").read_text() == "Hello, world"
    assert "Greet" in manage("jobqueue", "logs")
    assert "Job Queue Entries" in manage("shell", "-c", OPEN_THE_ADMIN)
    # The REST API needs two more apps, but none of the extras.
    with (site / "shop/settings.py").open("a") as settings:
        settings.write('INSTALLED_APPS += ["rest_framework", "django_filters"]\n')
    manage("shell", "-c", "import django_jobqueue.urls")
