"""All use of django-q2: our own cluster, and tickets for the project's."""
