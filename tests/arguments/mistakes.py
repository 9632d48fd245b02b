"""For type checkers, and never run. Each marked line must fail, and no other."""

from datetime import date, timedelta
from decimal import Decimal

from django_jobqueue import Job, aenqueue, codeunit, enqueue, report, schedule


@codeunit("send", retry_on=[ConnectionError])
def send(job: Job, number: int, cc: list[str] | None = None) -> Decimal:
    return Decimal(number)


@report
async def listing(job: Job) -> None: ...


@codeunit("jobless")  # mistake
def jobless(number: int) -> None: ...


async def view(job: Job) -> Decimal:
    send.enqueue(1, cc=["a"]).get_result(timeout=2)
    await send.using(delay=timedelta(minutes=10)).using(priority=1).aenqueue(number=1)
    await aenqueue(listing, delay=5, category="REPORTS")
    enqueue(("command", "check"), run_after=[listing.enqueue()])
    schedule("listing", listing, cron="0 3 * * *", recurring=True)
    send.enqueue("1")  # mistake
    send.enqueue()  # mistake
    send.enqueue(1, bcc=["a"])  # mistake
    send.enqueue(1, delay=5)  # mistake
    send.prepare(1, cc="a")  # mistake
    await send.using(priority=1).aenqueue(1, [2])  # mistake
    send.using(max_atempts=3)  # mistake
    send.using(priority="high")  # mistake
    enqueue(listing, max_atempts=3)  # mistake
    enqueue(listing, run_after=date.today())  # mistake
    enqueue(print)  # mistake
    schedule("listing", listing, delay=5)  # mistake
    send(job, "1")  # mistake
    return send(job, 1)
