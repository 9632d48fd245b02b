"""Data as the first release stores it. The files stand for users' databases: once released, never edit them.

The rows were written by the queue itself, with the clock held at 2026-01-05 09:00 UTC.
"""
