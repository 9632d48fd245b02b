from django_jobqueue import schedule
from django_jobqueue.models import JobQueueCategory

POSTING = JobQueueCategory(code="POSTING", max_concurrency=1)

schedule("shop.nightly", ("codeunit", "noop"), recurring=True, cron="0 2 * * *", category=POSTING)
schedule("shop.backfill", ("codeunit", "noop"))
