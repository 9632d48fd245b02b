"""The queue's processes. Each folder holds the code of one kind of process."""
