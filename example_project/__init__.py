"""A small wholesaler that runs its back office on the job queue. `make demo` starts it."""
