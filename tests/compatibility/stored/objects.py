"""The code of the project that the stored rows belong to."""

from django_jobqueue import codeunit, report, schedule


@codeunit("stored.post", "Post invoices")
def post(job):
    return {"parameters": job.parameters, "attempt": job.attempt}


@report("stored.balances", "Balances")
def balances(job):
    return ["Customer", "Balance"], [["Müller", 12]]


schedule("stored.nightly", post, description="declared", recurring=True, cron="0 2 * * *", max_attempts=3)
