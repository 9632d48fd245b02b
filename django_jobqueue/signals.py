from django.dispatch import Signal

#: Sent after the commit of a final failure, with `entry` and `log_entry`.
job_failed_finally = Signal()
