"""Thousands of jobs on three runners under seeded faults, and a checker for what they left behind."""
