from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.batches import make_batch


def test_the_list_takes_no_query_per_entry(queue, jobqueue):
    def queries():
        with CaptureQueriesContext(connection) as made:
            assert jobqueue("list").code == 0
        return len(made)

    make_batch(1)
    before = queries()
    make_batch(3).entries.first().cancel()
    assert queries() == before
