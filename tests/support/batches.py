"""A batch whose members stand wherever a test needs them."""

from django_jobqueue import enqueue_batch
from tests.support.testapp.objects.rules import scripted


def member(**fields):
    return scripted.using(**fields).prepare()


def make_batch(count=0, *, description="December", user=None, calls=(), **fields):
    calls = [*calls, *(member(description=f"Customer {number}", **fields) for number in range(count))]
    return enqueue_batch(
        calls,
        description=description,
        on_complete=member(description="Summary"),
        on_success=member(description="Close the month"),
        user=user,
    )


def failing(message):
    def step(job):
        raise ValueError(message)

    return step


def counts(batch):
    return {name: count for name, count in batch.counts().items() if count}
