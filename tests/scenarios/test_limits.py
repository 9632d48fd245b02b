"""The example's tax calls and archive, on two dispatchers: a rate limit, and turns between companies."""

import json
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.db import transaction
from django.db.models import Max

from django_jobqueue import enqueue, enqueue_many
from django_jobqueue.models import JobQueueEntry, JobQueueLogEntry
from example_project.closing import tenants
from example_project.closing.models import Company
from tests.support.faults import wait_for_runners
from tests.support.sizes import IS_FULL, size
from tests.support.testapp.objects.basic import noop
from tests.support.testapp.objects.month_end import other_work
from tests.support.waiting import wait_for, wait_for_status

PER_SECOND, AT_ONCE = 10, 2
#: So many seconds may pass between a claim and its call, on a busy machine with new job processes.
TOLERANCE = 1.0
#: How long the service takes to answer. Without its own limit, SLOW would have four calls at once.
SECONDS = {"A": 0.02, "B": 0.02, "SLOW": 1.2}
CLUSTER = {"Q_CLUSTER": {"orm": "default", "workers": 3, "timeout": 60, "retry": 120, "poll": 0.05}}

pytestmark = pytest.mark.timeout(400)


class TaxService(ThreadingHTTPServer):
    """Counts from outside."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), TaxCall)
        self.lock, self.arrivals, self.open, self.most_open = threading.Lock(), [], Counter(), Counter()


class TaxCall(BaseHTTPRequestHandler):
    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        service, company = self.server, call["company"]
        with service.lock:
            service.arrivals.append((time.time(), call["document"]))
            service.open[company] += 1
            service.most_open |= service.open
        time.sleep(SECONDS[company])
        with service.lock:
            service.open[company] -= 1
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service():
    with TaxService() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def company(code):
    return Company.objects.create(code=code, name=code)


def documents(code, count):
    return [f"{code}-{number}" for number in range(count)]


def most_in_a_second(times):
    return max(sum(first <= each < first + 1 for each in times) for first in times)


@pytest.mark.parametrize("workers", ["own", "the project's"])
def test_the_tax_service_sees_no_more_than_it_allows(workers, service, manage):
    tenants.create_tax_category()
    project = {"TAX_URL": f"http://127.0.0.1:{service.server_port}/"}
    options = {"env": {"no_proxy": "127.0.0.1"}, "overrides": project | ({} if workers == "own" else CLUSTER)}
    for _ in range(2):
        manage("run_jobqueue", "--workers", 3 if workers == "own" else 0, **options)
        if workers != "own":
            manage("qcluster", "--skip-checks", **options)
    wait_for_runners(2)
    wait_for_status(enqueue(noop), "finished", 90)

    counts = {"A": size(22, full=140), "B": size(22, full=140), "SLOW": size(6, full=20)}
    with transaction.atomic():
        calls = [
            entry for code, n in counts.items() for entry in tenants.report(company(code), documents(code, n))
        ]
        enqueue_many(other_work, [{}] * size(600, full=5000))
    last = calls[counts["A"] - 1]
    wait_for(lambda: "rate limit of 10/s" in (last.why_not_starting() or ""), what="the limit to be named")
    wait_for(lambda: len(service.arrivals) >= len(calls), 200, "every call")

    runs = JobQueueLogEntry.objects.filter(category_code="TAX")
    claimed = {name: at.timestamp() for name, at in runs.values_list("parameter_string", "started_at")}
    starts, arrivals = sorted(claimed.values()), [at for at, _document in service.arrivals]
    span = runs.earliest("started_at").started_at, runs.latest("started_at").started_at
    others = JobQueueLogEntry.objects.filter(category_code="", started_at__range=span).count()
    rate = (len(starts) - 1) / (starts[-1] - starts[0])
    delay = max(at - claimed[document] for at, document in service.arrivals)
    print(f"{rate:.2f} starts a second, beside {others} other jobs. The service saw at most")
    print(f"{most_in_a_second(arrivals)} in a second, {delay:.3f} s after the claim: {service.most_open}")

    assert sorted(document for _at, document in service.arrivals) == sorted(claimed)
    assert len(claimed) == len(calls)
    assert most_in_a_second(starts) <= PER_SECOND
    for seconds in range(1, len(calls) // PER_SECOND + 1):
        spans = zip(arrivals, arrivals[seconds * PER_SECOND :], strict=False)
        assert all(later - first >= seconds - TOLERANCE for first, later in spans)
    assert max(service.most_open.values()) == service.most_open["SLOW"] == AT_ONCE
    # They were enqueued later, so without the limit they would have had to wait.
    assert others >= len(calls) // 5
    if IS_FULL:
        assert rate >= 0.9 * PER_SECOND


def test_a_small_company_does_not_wait_behind_three_big_ones(runner):
    big, count, workers = ["A", "M", "Z"], size(1000, full=50_000), 4
    for code in big:
        tenants.archive(company(code), documents(code, count))
    runner(), runner()
    runs = JobQueueLogEntry.objects
    wait_for(lambda: runs.values("holder").distinct().count() >= workers, 90, "four busy workers")

    waits = []
    for number in range(size(6, full=60)):
        # Before, between and after the big ones in the round.
        small = company(f"{'0BNZ'[number % 4]}{number}")
        (entry,) = tenants.archive(small, ["only"])
        latest = runs.aggregate(latest=Max("pk"))["latest"]
        own = wait_for_status(entry, "finished").last_run
        waits.append(runs.filter(pk__gt=latest, pk__lt=own.pk).count())
    print(f"Jobs that started before the small company's: {waits}")
    waiting = JobQueueEntry.objects.filter(status="ready")
    assert all(waiting.filter(partition=code).exists() for code in big)
    # For each big company one job per worker, and those whose claim had begun.
    assert max(waits) <= (len(big) + 1) * workers
