"""`make bench`: django_jobqueue against its peers, on one PostgreSQL."""
