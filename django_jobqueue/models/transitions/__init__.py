"""The one home of every change to an entry's status. Each locks the row, writes it and sends `post_save`."""
