"""A project that release 1 and the present code both run. It uses only what release 1 has."""
