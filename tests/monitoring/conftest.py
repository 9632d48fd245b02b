from tests.cli.conftest import jobqueue

__all__ = ["jobqueue"]
