"""A project as they really are: see `tests.faults.test_awkward_project`."""
