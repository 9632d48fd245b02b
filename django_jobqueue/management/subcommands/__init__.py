"""The subcommands of `manage.py jobqueue`, by topic. `commands/jobqueue.py` lists them."""
