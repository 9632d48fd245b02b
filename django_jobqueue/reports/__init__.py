"""Turning what a report returns into a file in the Report Inbox."""
