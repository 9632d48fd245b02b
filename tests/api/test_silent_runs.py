from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_jobqueue.models import JobQueueLogEntry
from tests.support.batches import make_batch


def let_lease_end(run):
    JobQueueLogEntry.objects.filter(entry=run.entry.pk).update(lease_until=0, host="elsewhere")


def test_a_run_whose_lease_has_ended_says_so_beside_its_status(queue, api):
    make_batch(3)
    queue.run(), queue.claim()
    let_lease_end(queue.claim())
    expected = [("in_process", True), ("in_process", False), ("success", False)]
    runs = api.results("logs/")
    assert [(run["status"], run["is_silent"]) for run in runs] == expected
    last_runs = [entry["last_run"] for entry in api.results("entries/")]
    assert [(run["status"], run["is_silent"]) for run in last_runs] == expected
    assert api.get(f"logs/{runs[0]['id']}/").json()["is_silent"] is True


def test_lists_take_no_query_per_open_run(queue, api):
    def queries():
        with CaptureQueriesContext(connection) as made:
            api.results("logs/"), api.results("entries/")
        return len(made)

    make_batch(3)
    queue.claim()
    before = queries()
    queue.claim(), queue.claim()
    assert queries() == before
