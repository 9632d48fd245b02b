import pytest
from django.db import connection

from tests.support.faults import order, outlast
from tests.support.waiting import wait_for, wait_for_status

pytestmark = pytest.mark.only_on("postgresql")


def end_listeners():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND query LIKE 'LISTEN%'"
        )
        return cursor.fetchall()


def test_work_that_came_while_nobody_listened_needs_no_polling(runner):
    runner("--workers", 1, jobqueue={"POLL_SECONDS": 3600})
    wait_for(end_listeners)
    # Past the look that follows a lost connection, and before the next try to listen.
    outlast(3)
    entry = order("nothing")
    assert wait_for_status(entry, "finished", 15).status == "finished"
