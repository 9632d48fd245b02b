"""Reading how the queue is doing. Nothing here writes, and nothing scans a large table."""
