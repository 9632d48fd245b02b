import os

import pytest


@pytest.fixture
def environment(tmp_path):
    """For a process of the example project, with its data in the test's directory."""
    inherited = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    return {**inherited, "EXAMPLE_DATA_DIR": str(tmp_path)}
