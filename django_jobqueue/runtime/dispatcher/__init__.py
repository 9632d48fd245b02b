"""The `run_jobqueue` process and its short-lived helpers."""
