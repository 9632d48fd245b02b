"""The list of batches, and a batch's page with its buttons."""
