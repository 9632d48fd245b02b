"""A job's arguments: the annotated parameters after the job, stored by name in the entry's `parameters`."""
