"""What `manage.py jobqueue` exits with. Scripts depend on these numbers."""

#: The job failed, or the queue is unhealthy.
FAILED = 1
#: As argparse has it.
USAGE = 2
#: No entry or batch has that name, or several do.
NOT_FOUND = 3
#: The action does not fit, the input is invalid, or a permission is missing.
REFUSED = 4
#: The database cannot be reached or is not migrated.
NO_DATABASE = 5
