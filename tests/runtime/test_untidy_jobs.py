"""What one job leaves behind does not harm the next."""

from tests.support import evidence
from tests.support.commands import ROOT, is_dead
from tests.support.faults import order, state
from tests.support.testapp.models import Note


def test_jobs_that_close_their_connection_or_leave_a_transaction_open(burst):
    closing, open_ones, following = [], [], []
    for trick in ("close_the_connection", "close_the_raw_connection"):
        closing.append(order(trick))
        following.append(order("write", {"text": "next"}))
    for how in ("atomic", "autocommit", "sql"):
        open_ones.append(order("leave_a_transaction_open", {"how": how}))
        following.append(order("write", {"text": "next"}))
    burst("--workers", 1)
    assert [state(entry)[0] for entry in closing + following] == ["finished"] * 7
    assert [state(entry) for entry in open_ones] == [("error", 1, ["exception"])] * 3
    assert all("left a transaction open" in entry.error_message for entry in open_ones)
    assert sorted(Note.objects.values_list("text", flat=True)) == ["before closing"] + ["next"] * 5


def test_jobs_that_start_threads_and_children_or_make_a_mess(burst):
    tricks = ("use_threads_and_children", "fork_and_return_twice", "make_a_mess", "look_around")
    parent, *_, last = entries = [order(trick) for trick in tricks]
    command = burst("--workers", 1)
    assert [state(entry) for entry in entries] == [("finished", 0, [""])] * 4
    assert parent.last_run.result == [1, 2]
    assert (last.last_run.result, last.last_run.output) == (str(ROOT), "stdout works\nstderr works\n")
    assert is_dead(evidence.notes("descendants")[0]["pids"][0])
    assert command.processes() == []
