"""The subcommands of `manage.py jobqueue`, one module each.

A module has `HELP`, `add_arguments(parser)` and `handle(command, options)`. A trailing underscore is dropped
from its name; a leading one marks a helper.
"""
