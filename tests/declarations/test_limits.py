from django_jobqueue import declarations, schedule
from django_jobqueue.declarations.syncing import sync
from django_jobqueue.models import JobQueueCategory, JobQueueEntry
from tests.support.testapp.objects.basic import noop


def test_a_partition_and_a_categorys_limits_are_declared(db, request):
    request.addfinalizer(declarations.declared.clear)
    category = JobQueueCategory(code="TAX", rate_limit="10/s", max_per_partition=2)
    schedule("k", noop, category=category, partition=42)
    assert [change.error for change in sync() if change.error] == sync() == []
    entry = JobQueueEntry.objects.get()
    assert (entry.partition, entry.category.rate_limit, entry.category.max_per_partition) == ("42", "10/s", 2)
    entry.partition = ""
    entry.save()
    assert declarations.differences(entry) == {"partition": ("42", "")}
