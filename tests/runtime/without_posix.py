"""The package in a Python that lacks what Windows lacks. The standard library loads first: it would adapt."""

import asyncio  # noqa: F401
import json
import multiprocessing.synchronize  # noqa: F401
import os
import pkgutil
import select
import signal
import socket
import socketserver  # noqa: F401
import subprocess  # noqa: F401
import sys
from importlib import import_module

import django
import psutil  # noqa: F401

MISSING = {
    os: "fork register_at_fork killpg setsid setpgid geteuid getuid memfd_create WNOHANG",
    signal: "SIGKILL SIGUSR1 SIGCHLD SIGALRM SIGSTOP SIGHUP SIG_BLOCK alarm pthread_sigmask",
    select: "poll POLLIN PIPE_BUF",
    socket: "AF_UNIX",
}


def main(database):
    for module, names in MISSING.items():
        for name in names.split():
            vars(module).pop(name, None)
    sys.modules.update(dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"]))
    # The driver tells the platform by its name.
    sys.modules["psycopg"] = None
    databases = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": database}}
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    os.environ["JOBQUEUE_TEST_SETTINGS"] = json.dumps(
        {"DATABASES": databases, "INSTALLED_APPS": apps_without_the_test_app()}
    )
    django.setup()
    use_the_package()


def apps_without_the_test_app():
    contrib = [f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions", "messages")]
    return [*contrib, "rest_framework", "django_filters", "django_jobqueue", "django_q"]


def use_the_package():
    from django.contrib.auth.models import User
    from django.core.management import CommandError, call_command
    from django.test import Client

    import django_jobqueue

    for module in pkgutil.walk_packages(django_jobqueue.__path__, "django_jobqueue."):
        needs_django_6 = module.name.startswith("django_jobqueue.tasks") and django.VERSION < (6,)
        if ".runtime." not in module.name and not needs_django_6:
            import_module(module.name)
    call_command("migrate", verbosity=0)
    entry = django_jobqueue.enqueue(("command", "check"))
    client = Client()
    client.force_login(User.objects.create_superuser("root"))
    for path in (f"/admin/django_jobqueue/jobqueueentry/{entry.pk}/change/", "/api/jobqueue/entries/"):
        assert client.get(path).status_code == 200, path
    for run in (entry.run_once, lambda: call_command("run_jobqueue")):
        try:
            run()
        except (CommandError, django_jobqueue.InvalidTransition) as refusal:
            print(refusal)


if __name__ == "__main__":
    main(sys.argv[1])
