"""From a file's bytes to records and values, whatever the source."""
