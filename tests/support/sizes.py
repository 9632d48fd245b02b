"""JOBQUEUE_TEST_FULL_SIZE=1 runs the stories of batches and limits at the size of a real month end."""

import os

IS_FULL = bool(os.environ.get("JOBQUEUE_TEST_FULL_SIZE"))


def size(usual, *, full):
    return full if IS_FULL else usual
