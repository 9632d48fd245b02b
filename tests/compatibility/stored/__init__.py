"""Data as each release stores it. The files stand for users' databases: once released, never edit them.

A file of rows is named after the release's last migration. The rows were written by the queue itself, with
the clock held at 2026-01-05 09:00 UTC.
"""
