from datetime import timedelta

from django_jobqueue import limits
from tests.support import evidence
from tests.support.faults import TRACKED, line_of, order, state
from tests.support.waiting import wait_for, wait_for_status


def test_huge_and_unstorable_errors_become_readable_bounded_messages(burst):
    huge = order("fail", {"text": "0123456789", "times": 1_000_000})
    nul = order("fail", {"text": r"before\x00\ud800\x1b[2Jafter"})
    unprintable, deep = order("fail_unprintably"), order("recurse")
    output = burst().output
    for entry in (huge, nul, unprintable, deep):
        assert state(entry) == ("error", 1, ["exception"])
        assert len(entry.error_message) <= limits.ERROR_MESSAGE
        assert len(entry.last_run.call_stack) <= limits.CALL_STACK
    assert huge.error_message.startswith("ValueError: 0123") and "characters cut" in huge.error_message
    assert "in fail" in huge.last_run.call_stack
    assert nul.error_message == "ValueError: before\ufffd\ufffd\x1b[2Jafter"
    assert (unprintable.error_message, deep.error_message[:14]) == ("Unprintable", "RecursionError")
    assert len(output) < 2000 and "\x1b" not in output


def test_a_result_that_cannot_be_kept_is_cut_or_dropped_and_the_run_succeeds(burst):
    large, opaque = order("return_a_lot"), order("return_an_object")
    burst()
    assert state(large) == state(opaque) == ("finished", 0, [""])
    assert "characters cut" in large.last_run.result and len(large.last_run.result) < limits.JSON_BYTES
    assert "larger than 1 MB" in large.last_run.output
    assert (opaque.last_run.result, "not JSON" in opaque.last_run.output) == (None, True)


def test_a_job_that_prints_without_end_costs_bounded_memory(runner):
    entry = order("print_without_end")
    runner()
    line = line_of(entry)
    wait_for(lambda: evidence.notes("printed"), 90)
    sizes = [process.memory_info().rss for process in (line.worker, line.job)]
    assert max(sizes) < line.sentinel.memory_info().rss + 50 * 2**20
    evidence.open_gate()
    output = wait_for_status(entry, "finished").last_run.output
    assert output.startswith("the head\n") and output.endswith("the tail\n")
    assert "bytes cut" in output and len(output) <= limits.OUTPUT


def test_output_and_progress_show_while_the_job_runs(runner):
    entry = order("talk", {"linger": 600})
    runner()
    run = wait_for(lambda: (run := entry.last_run) and "bytes" in run.output and run.progress_done and run)
    assert run.output == "stdout hello\nstderr hello\nWARNING shop: logged hello\nchild\nbytes \ufffd\ufffd\n"
    assert (run.status, run.progress_done, run.progress_total) == ("in_process", 1, 2)


def test_every_failure_is_logged_once_and_an_exception_with_its_live_traceback(burst):
    raising = order("fail", {"text": "no"})
    others = {
        "crash": order("segfault"),
        "timeout": order("wait", job_timeout=timedelta(seconds=0.2)),
        "refused": order("nothing"),
    }
    type(raising).objects.filter(pk=others["refused"].pk).update(owner_name="gone")
    talker = order("talk")
    burst(overrides=TRACKED)
    record, end = evidence.notes("logged", raising)
    assert (end["logger"], end["level"]) == ("django_jobqueue.runs", "INFO")
    assert (record["logger"], record["level"]) == ("django_jobqueue", "ERROR")
    assert "local_for_the_tracker" in record["innermost_locals"]
    for cause, entry in others.items():
        record, end = evidence.notes("logged", entry)
        assert end["message"].endswith(cause)
        assert (record["logger"], record["level"]) == ("django_jobqueue", "ERROR")
        assert f"({cause})" in record["message"]
    assert [note["message"] for note in evidence.notes("logged") if note["logger"] == "shop"] == [
        "logged hello"
    ]
    assert "logged hello" in talker.last_run.output


def test_the_projects_console_handler_still_writes_to_the_console(burst):
    entry = order("talk")
    handlers = {"console": {"class": "logging.StreamHandler"}}
    logging = {"version": 1, "handlers": handlers, "loggers": {"shop": {"handlers": ["console"]}}}
    output = burst(overrides={"LOGGING": logging}).output
    assert (output.count("logged hello"), entry.last_run.output.count("logged hello")) == (1, 1)
