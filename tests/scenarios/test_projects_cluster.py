"""With `--workers 0`, jobs get in the project's django-q2 cluster what they get in ours."""

from django_jobqueue import enqueue, enqueue_batch, enqueue_many
from django_jobqueue.models import JobQueueCategory, JobQueueEntry, JobQueueNotification
from tests.runtime.test_tracing import OBSERVED
from tests.runtime.test_tracing import order as order_observed
from tests.support import evidence
from tests.support.driver import logged
from tests.support.faults import order, started, state, wait_until_drained
from tests.support.testapp.models import Note
from tests.support.testapp.objects import leftovers
from tests.support.testapp.objects.arguments import send_note
from tests.support.testapp.objects.basic import always_fails, noop
from tests.support.testapp.objects.long_running import count_and_snooze
from tests.support.waiting import wait_for, wait_for_status

CLUSTER = {"Q_CLUSTER": {"orm": "default", "workers": 1, "timeout": 60, "retry": 120, "poll": 0.05}}


def test_jobs_work_as_in_our_own_cluster(manage):
    JobQueueCategory.objects.create(code="FAST", claim_ahead=8)
    alone = enqueue(leftovers.look)
    looks = []
    for name in ("the session", "the environment"):
        enqueue(leftovers.leave, parameter_string=name)
        looks.append(enqueue(leftovers.look))
    pids = [enqueue(each) for each in (leftovers.pid, leftovers.pid, leftovers.fresh, leftovers.pid)]
    with_arguments = send_note.enqueue(Note.objects.create(text="Hello"))
    snoozing = enqueue(count_and_snooze)
    batch = enqueue_batch([noop.prepare(), always_fails.prepare()], on_complete=noop.prepare())
    short = enqueue_many(noop, [{"category": "FAST", "max_attempts": 2}] * 20)
    with_hanging_receiver = order("nothing", description="hang finished asleep")
    traced = order_observed()
    debounced = {"unique_key": "k", "unique_until": "start"}
    hanging = order("wait", **debounced)

    options = {"overrides": CLUSTER | OBSERVED, "jobqueue": {"RECEIVER_TIMEOUT_SECONDS": 1}}
    manage("run_jobqueue", "--workers", 0, **options)
    cluster = manage("qcluster", "--skip-checks", **options)
    started(hanging)
    following = order("nothing", **debounced)
    hanging.cancel()
    snoozing.wake()
    assert wait_for_status(hanging, "finished").cancelled
    wait_until_drained()

    assert [entry.get_result(0) for entry in looks] == [alone.get_result(0)] * 2
    first, second, fresh, afterwards = (entry.get_result(0) for entry in pids)
    assert first == second and len({first, fresh, afterwards}) == 3
    assert with_arguments.get_result(0) == {"text": "Hello", "cc": None, "total": "12.50"}
    assert logged(snoozing, "progress_message") == ["From None to 1.", "From 1 to 2."]
    callback = JobQueueEntry.objects.get(batch_callback="on_complete")
    assert (batch.status, JobQueueNotification.objects.filter(kind="final_failure").count()) == ("failed", 1)
    for entry in (callback, *short, with_hanging_receiver, following):
        assert state(entry) == ("finished", 0, [""])
    assert "RECEIVER_TIMEOUT_SECONDS" in cluster.output

    cluster.stop()
    wait_for(lambda: evidence.notes("span", traced), what="the span to be flushed")
    assert len(evidence.notes("span", traced)) == 1
