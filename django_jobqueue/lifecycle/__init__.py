"""All that changes an entry. A change of status locks the row, writes it and sends `post_save`."""
