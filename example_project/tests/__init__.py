"""Run with `manage.py test`, or `pytest --ds=example_project.settings example_project`."""
