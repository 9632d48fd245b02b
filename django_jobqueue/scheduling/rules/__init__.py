"""One rule for each kind of schedule."""
