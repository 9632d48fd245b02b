"""A run sees what it would see alone, whatever the one before left in the process or on its connections."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from django_jobqueue import enqueue
from tests.support import evidence
from tests.support.testapp.models import Note
from tests.support.testapp.objects import leftovers


def result(entry):
    run = entry.last_run
    assert run.status == "success", run.call_stack or run.error_message
    return run.result


def test_what_one_job_leaves_does_not_reach_the_next(burst):
    alone = enqueue(leftovers.look)
    pairs = {
        name: (
            enqueue(leftovers.leave, parameter_string=name),
            enqueue(leftovers.look, parameter_string=name),
        )
        for name in leftovers.RESET | leftovers.REPLACED
    }
    command = burst("--workers", 1)

    def seen(entry):
        run = entry.last_run
        return run.error_message, run.output, run.result

    assert result(alone)
    assert {name: seen(second) for name, (_, second) in pairs.items()} == dict.fromkeys(pairs, seen(alone))
    failed = {name for name, (first, _) in pairs.items() if first.last_run.status != "success"}
    assert failed == {
        "an open transaction",
        "an unfinished iterator",
        "a running event loop",
        "all descriptors",
    }
    kept_their_process = {
        name
        for name, (first, second) in pairs.items()
        if evidence.notes("left", first)[0]["pid"] == evidence.notes("looked", second)[0]["pid"]
    }
    assert kept_their_process == set(leftovers.RESET)
    assert command.processes() == []


def test_forks_and_threads_have_connections_of_their_own_which_are_closed(burst):
    notes = [Note.objects.create(text=f"note {number}") for number in range(40)]
    pools = []
    for query_first in (False, True):
        enqueue(leftovers.leave, parameter_string="a query")
        parameters = {"keys": [note.pk for note in notes], "query_first": query_first}
        pools.append(enqueue(leftovers.map_over_a_pool, parameters=parameters))
    threaded = [enqueue(leftovers.query_from_threads) for _ in range(3)]
    burst("--workers", 1)
    assert [result(entry) for entry in pools] == [[note.text for note in (*notes, notes[0])]] * 2
    assert [result(entry) for entry in threaded] == [[0, 3], [0, 6], [0, 9]]


class KeepAlive(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(204)
        self.end_headers()


def test_a_cached_async_client_works_in_every_run_and_no_task_outlives_its_run(burst):
    with ThreadingHTTPServer(("127.0.0.1", 0), KeepAlive) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        calls = [enqueue(leftovers.use_a_cached_client, parameter_string=address) for _ in range(4)]
        untidy, following = enqueue(leftovers.leave_a_task), enqueue(leftovers.pid)
        burst("--workers", 1)
        server.shutdown()
    assert [result(entry) for entry in calls] == [[204, result(untidy)]] * 4
    assert Note.objects.count() == 4
    assert len(evidence.notes("cancelled")) == 1
    assert result(following) != result(untidy)


def test_fresh_processes_and_random_numbers(burst):
    order = [leftovers.pid, leftovers.pid, leftovers.fresh, leftovers.pid, *[leftovers.run_the_reactor] * 2]
    entries = [enqueue(each) for each in order]
    draws = [enqueue(leftovers.draw) for _ in range(3)]
    burst("--workers", 1)
    first, *pids = map(result, entries)
    assert first == pids[0]
    assert len(set(pids)) == len(pids)
    assert len({number for entry in draws for number in result(entry)}) == 6


def test_a_process_is_told_of_its_start_and_end_and_lasts_for_so_many_runs(burst):
    entries = [enqueue(leftovers.pid) for _ in range(5)]
    enqueue(leftovers.finish_in_a_thread)
    burst("--workers", 1, jobqueue={"MAX_JOBS_PER_PROCESS": 2}, env={"LEFTOVERS_SIGNALS": "1"})
    a, _, b, _, c = pids = [result(entry) for entry in entries]
    assert pids == [a, a, b, b, c]
    events = [(note["event"], note["pid"]) for note in evidence.notes("process")]
    assert events[:6] == [(event, pid) for pid in (a, b, c) for event in ("started", "stopping")]
    assert len(evidence.notes("sent")) == 3


def test_a_receiver_that_hangs_at_the_end_is_killed(burst):
    entry = enqueue(leftovers.pid)
    command = burst("--workers", 1, env={"LEFTOVERS_SIGNALS": "hang"})
    assert [note["pid"] for note in evidence.notes("process")] == [result(entry)] * 2
    assert command.processes() == []
