from collections.abc import Sequence
from typing import Any

from django.test.runner import DiscoverRunner


class ExampleTestRunner(DiscoverRunner):
    """Keeps a bare `manage.py test` out of tests/, which needs pytest and settings of its own."""

    def build_suite(self, test_labels: Sequence[str] | None = None, **kwargs: Any) -> Any:
        return super().build_suite(test_labels or ["example_project"], **kwargs)
