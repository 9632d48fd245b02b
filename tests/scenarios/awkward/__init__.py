"""A project as they really are: see `tests.scenarios.test_awkward_project`."""
