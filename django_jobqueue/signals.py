from django.dispatch import Signal

#: Sent after the commit of a final failure, with `entry` and `log_entry`.
job_failed_finally = Signal()


#: Sent inside each job process: before its first run, and before it ends unless it is killed.
job_process_started = Signal()
job_process_stopping = Signal()
