from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connections

from tests.core.conftest import listen, queue, saves  # noqa: F401


@pytest.fixture
def race(transactional_db):
    """Calls the functions at the same moment, each on a connection of its own. Returns results or errors."""

    def run(*functions):
        together = Barrier(len(functions))

        def contend(function):
            try:
                connections["default"].ensure_connection()
                together.wait(60)
                return function()
            except Exception as error:
                return error
            finally:
                connections.close_all()

        with ThreadPoolExecutor(len(functions)) as pool:
            return list(pool.map(contend, functions))

    return run
