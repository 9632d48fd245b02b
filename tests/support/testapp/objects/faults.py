"""One job that misbehaves to order: its parameter string names a trick."""

import ctypes
import itertools
import logging
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from unittest import mock

from django.contrib.auth.backends import BaseBackend
from django.db import connection, transaction
from django.db.models.signals import post_save
from django.dispatch import receiver
from django_q.signals import post_spawn

from django_jobqueue import codeunit
from django_jobqueue.models import JobQueueEntry
from django_jobqueue.signals import job_failed_finally, job_process_started
from tests.support import evidence
from tests.support.testapp.models import Note

TRICKS = {}


def trick(function):
    TRICKS[function.__name__] = function
    return function


def wait_at(gate):
    while not evidence.is_open(gate):
        time.sleep(0.02)


@codeunit("faults.misbehave", "Misbehave")
def misbehave(job):
    evidence.note("started", entry=job.entry.pk, pid=os.getpid(), attempt=job.attempt)
    result = TRICKS[job.parameter_string](job, **job.parameters)
    evidence.note("ended", entry=job.entry.pk)
    return result


@codeunit("faults.atomic", "Write once", atomic=True)
def write_once(job):
    Note.objects.create(text=f"attempt {job.attempt}")
    return misbehave(job)


@codeunit("faults.async", "Wait in an event loop")
async def wait_in_a_loop(job):
    import asyncio

    evidence.note("started", entry=job.entry.pk, pid=os.getpid())
    while True:
        await asyncio.sleep(0.02)
        if job.parameters.get("polite"):
            job.check_stop()


if os.environ.get("FAULTS_NEW_RELEASE"):
    codeunit("faults.new")(lambda job: "new")

if os.environ.get("FAULTS_CLOCK_SKEW"):
    import time_machine

    time_machine.travel(time.time() + float(os.environ["FAULTS_CLOCK_SKEW"])).start()


if os.environ.get("FAULTS_WORKERS_DIE"):
    post_spawn.connect(lambda **kwargs: os._exit(1), weak=False)


@receiver(post_save, sender=JobQueueEntry)
def violate_a_deferred_constraint(instance, **kwargs):
    if instance.description == "dangle" and instance.status == "finished":
        point_at_nothing(None)


@receiver(post_save, sender=JobQueueEntry)
def linger_before_the_commit(instance, **kwargs):
    if instance.description == "linger" and instance.status == "finished" and not instance.previous.attempts:
        evidence.note("lingering", pid=os.getpid())
        wait_at("commit")


@receiver(post_save, sender=JobQueueEntry)
def hang_in_a_receiver(instance, **kwargs):
    """The description says at which status, and how: "hang error asleep"."""
    match instance.description.split():
        case ["hang", instance.status, "after_commit"]:
            transaction.on_commit(lambda: wait_at("never"))
        case ["hang", instance.status, how]:
            Note.objects.create(text="undone")
            evidence.note("hanging", entry=instance.pk)
            HANGS[how]()


@receiver(job_failed_finally)
def hang_on_a_final_failure(entry, **kwargs):
    if entry.description == "hang finally":
        wait_at("never")


@receiver(job_process_started)
def spoil_the_job_process(**kwargs):
    if os.environ.get("FAULTS_JOB_PROCESSES_DIE") and not evidence.is_open("mended"):
        time.sleep(0.2)
        os._exit(3)
    if os.environ.get("FAULTS_JOB_PROCESSES_HANG"):
        wait_at("mended")


if os.environ.get("FAULTS_JOB_PROCESSES_HANG"):
    mock.patch("django_jobqueue.runtime.worker.supervisor.PROCESS_START_SECONDS", 1).start()


class HangingBackend(BaseBackend):
    def has_perm(self, user_obj, perm, obj=None):
        wait_at("never")


@codeunit("faults.guarded", permissions=["auth.view_user"])
def guarded(job):
    pass


def hang_in_a_query():
    statement = {"postgresql": "SELECT pg_sleep(600)", "mysql": "SELECT SLEEP(600)"}.get(connection.vendor)
    connection.cursor().execute(statement) if statement else wait_at("never")


def hang_and_catch_errors():
    while True:
        with suppress(Exception):
            wait_at("never")


def hang_beyond_signals():
    """C's `system()` goes on waiting after a signal."""
    ctypes.CDLL(None).system(f'until [ -e "${evidence.VARIABLE}/gate" ]; do sleep 0.1; done'.encode())


HANGS = {
    "asleep": lambda: wait_at("never"),
    "querying": hang_in_a_query,
    "stubborn": hang_and_catch_errors,
    "deaf": hang_beyond_signals,
}


@trick
def nothing(job):
    pass


@trick
def sleep(job, seconds):
    time.sleep(seconds)


@trick
def wait(job, gate="gate"):
    wait_at(gate)


@trick
def hang_once(job):
    if job.attempt == 1:
        wait_at("never")


@trick
def hang_in_c(job):
    """Holding the GIL, with every signal blocked."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    ctypes.PyDLL(None).sleep(600)


@trick
def hold_the_gil(job, seconds):
    ctypes.PyDLL(None).sleep(seconds)


@trick
def hang_with_descendants(job):
    """A child, one in a session of its own, and a daemon whose parent has gone."""
    pids = [subprocess.Popen(["sleep", "600"], start_new_session=alone).pid for alone in (False, True)]
    daemon = ["sh", "-c", "trap '' TERM; sleep 600 > /dev/null & echo $!"]
    pids.append(int(subprocess.check_output(daemon, start_new_session=True)))
    evidence.note("descendants", entry=job.entry.pk, pids=pids)
    hang_in_c(job)


@trick
def swallow_everything(job):
    while True:
        try:
            time.sleep(600)
        except BaseException:
            evidence.note("swallowed", entry=job.entry.pk)


@trick
def segfault(job):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


@trick
def signal_itself(job, name):
    os.kill(os.getpid(), signal.Signals[name])
    time.sleep(600)


@trick
def leave(job, code):
    sys.exit(code)


@trick
def leave_abruptly(job):
    os._exit(0)


@trick
def fail(job, text, times=1):
    local_for_the_tracker = "still here"  # noqa: F841
    raise ValueError(text.encode().decode("unicode_escape") * times)


@trick
def fail_unprintably(job):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    raise Unprintable


@trick
def recurse(job):
    recurse(job)


@trick
def talk(job, text="hello", linger=0):
    print(f"stdout {text}")
    print(f"stderr {text}", file=sys.stderr)
    logging.getLogger("shop").warning("logged %s", text)
    subprocess.run(["echo", "child"], check=True)
    os.write(1, b"bytes \x00\xff\n")
    job.progress(1, 2, text)
    time.sleep(linger)


@trick
def print_without_end(job):
    print("the head")
    for megabytes in itertools.count():
        print("x" * 2**20)
        job.progress(megabytes)
        if megabytes == 200:
            evidence.note("printed")
            wait_at("gate")
            print("the tail")
            return


@trick
def print_noise(job, after, until):
    """Too much for the row's own page, even when compressed."""
    wait_at(after)
    while not evidence.is_open(until):
        print(os.urandom(100_000).hex())
        job.progress(int(time.monotonic()))
        time.sleep(0.3)
    return "small"


@trick
def query_slowly(job, seconds):
    connection.cursor().execute("SELECT pg_sleep(%s)", [seconds])


@trick
def return_a_lot(job):
    return ["x" * 1000] * 2000


@trick
def return_an_object(job):
    return object()


@trick
def grow(job, megabytes):
    TRICKS["ballast"] = b"x" * megabytes * 2**20


@trick
def write(job, text):
    Note.objects.create(text=text)


@trick
def hold_a_transaction(job, gate="gate"):
    with transaction.atomic():
        Note.objects.create(text="in a transaction")
        JobQueueEntry.objects.select_for_update().get(pk=job.entry.pk)
        job.progress(1, 2, "inside")
        evidence.note("holding", entry=job.entry.pk)
        wait_at(gate)


@trick
def lock_the_next(job):
    with transaction.atomic():
        list(JobQueueEntry.objects.select_for_update().filter(pk__gt=job.entry.pk))
        wait_at("gate")


@trick
def close_the_connection(job):
    Note.objects.create(text="before closing")
    connection.close()


@trick
def close_the_raw_connection(job):
    Note.objects.count()
    connection.connection.close()


@trick
def leave_a_transaction_open(job, how):
    if how == "atomic":
        transaction.atomic().__enter__()
    elif how == "autocommit":
        transaction.set_autocommit(False)
    else:
        connection.cursor().execute("BEGIN")
    Note.objects.create(text="never committed")


@trick
def run_a_slow_statement(job):
    table = Note._meta.db_table
    connection.cursor().execute(f"INSERT INTO {table} (text) SELECT 'late' FROM pg_sleep(100)")


@trick
def update_while_iterating(job):
    for note in Note.objects.iterator(chunk_size=2):
        if not evidence.notes("iterating"):
            evidence.note("iterating")
            wait_at("gate")
        note.text = "seen"
        note.save()


@trick
def use_threads_and_children(job):
    threading.Thread(target=time.sleep, args=[600]).start()
    evidence.note("descendants", entry=job.entry.pk, pids=[subprocess.Popen(["sleep", "600"]).pid])
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map(abs, [-1, -2])


@trick
def fork_and_return_twice(job):
    if child := os.fork():
        os.waitpid(child, 0)


@trick
def make_a_mess(job):
    os.chdir("/")
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    sys.stdout.close()
    sys.stderr = None


@trick
def look_around(job):
    print("stdout works")
    print("stderr works", file=sys.stderr)
    return os.getcwd()


@trick
def break_after_the_commit(job):
    transaction.on_commit(lambda: 1 / 0)


@trick
def point_at_nothing(job):
    Note.objects.create(text="dangling", parent_id=10**9)


@trick
def hang_after_the_commit(job):
    transaction.on_commit(lambda: wait_at("never"))
