"""The processes: dispatcher, django-q2 workers, and for each worker a keeper and a job process."""
