"""The process that runs the project's code, and its parent, the watchdog."""
