"""How the queue is doing, and pruning its history. Nothing here scans a large table."""
