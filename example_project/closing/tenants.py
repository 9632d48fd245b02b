"""Each company is a partition: it has its own share of the tax service, and its turn in the archive."""

import json
from collections.abc import Iterable
from http import HTTPStatus
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from django.conf import settings

from django_jobqueue import Job, Retry, codeunit, enqueue_many
from django_jobqueue.models import JobQueueCategory, JobQueueEntry

from .models import Company


def create_tax_category() -> JobQueueCategory:
    return JobQueueCategory.objects.create(
        code="TAX", description="Calls to the tax service", rate_limit="10/s", max_per_partition=2
    )


@codeunit(50430, "Report a document to the tax service", defaults={"category": "TAX", "max_attempts": 5})
def report_to_tax_service(job: Job) -> None:
    """The Parameter String is the document's number."""
    if not (address := getattr(settings, "TAX_URL", "")):
        print("The setting TAX_URL names no tax service, so nothing was sent.")
        return
    body = json.dumps({"company": job.entry.partition, "document": job.parameter_string})
    try:
        urlopen(Request(address, body.encode(), {"Content-Type": "application/json"}), timeout=30).close()
    except HTTPError as error:
        error.close()
        if error.code == HTTPStatus.TOO_MANY_REQUESTS:
            raise Retry("The tax service had too many requests.", after=90) from error
        raise


@codeunit(50440, "Archive a document")
def archive_document(job: Job) -> None:
    print(f"Archived {job.parameter_string} of {job.entry.partition}.")


def report(company: Company, documents: Iterable[str]) -> list[JobQueueEntry]:
    return enqueue_many(report_to_tax_service, _each(company, documents))


def archive(company: Company, documents: Iterable[str]) -> list[JobQueueEntry]:
    """However many these are, another company's documents do not wait behind them."""
    return enqueue_many(archive_document, _each(company, documents))


def _each(company: Company, documents: Iterable[str]) -> list[dict[str, str]]:
    return [{"partition": company.code, "parameter_string": document} for document in documents]
