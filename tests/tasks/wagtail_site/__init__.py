"""A Wagtail project that a test runs in a process of its own."""
