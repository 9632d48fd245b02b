import io
import json

import openpyxl

from django_jobqueue import transfer
from django_jobqueue.models import JobQueueCalendar, JobQueueCategory, JobQueueEntry


def load(content, *, time_zone="", date_order="", encoding="", **options):
    """Imports bytes, a text, or anything else as JSON."""
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    batch = transfer.read(io.BytesIO(content), time_zone=time_zone, date_order=date_order, encoding=encoding)
    return transfer.store(batch, **options)


def only_entry(content, **options):
    assert problems(load(content, **options)) == []
    return JobQueueEntry.objects.get()


def problems(batch):
    return [f"{row.place}: {problem}" for row in batch.rows for problem in row.problems]


def notes(batch):
    return "\n".join([*batch.notes, *(note for row in batch.rows for note in row.notes)])


def exported(format="json", **options):
    file = io.BytesIO()
    assert transfer.export(file, format, **options) == []
    return file.getvalue()


def own(*entries, **sections):
    entries = [{"object_id": "noop", **entry} for entry in entries]
    return {"format": "django_jobqueue", "version": 1, "entries": entries, **sections}


def workbook(*rows, **more_sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for sheet, content in [(book.active, rows), *((book.create_sheet(n), c) for n, c in more_sheets.items())]:
        for row in content:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def make_entry(**fields):
    entry = JobQueueEntry(**{"object_id": "noop", **fields})
    entry.save()
    return entry


def empty_the_database():
    for model in (JobQueueEntry, JobQueueCategory, JobQueueCalendar):
        model.objects.all().delete()
