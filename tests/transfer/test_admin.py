import json
import os

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse_lazy

from django_jobqueue.models import JobQueueEntry
from tests.transfer.helpers import exported, make_entry, own

IMPORT = reverse_lazy("admin:django_jobqueue_jobqueueentry_import")
EXPORT = reverse_lazy("admin:django_jobqueue_jobqueueentry_export")
EDIT = ("add_jobqueueentry", "change_jobqueueentry")
ACTIVE = own({"active": True, "user": "", "description": "<b>Nightly</b>"})


@pytest.fixture
def log_in(client, make_user):
    def log_in(name, *permissions, **fields):
        user = make_user(name, *permissions, is_staff=True, **fields)
        client.force_login(user)
        return user

    return log_in


def upload(document):
    return SimpleUploadedFile("jobs.json", json.dumps(document).encode())


def confirm(client, preview, **data):
    form = preview.context["form"]
    return client.post(
        IMPORT, {"kept_file": form.kept_file, "previewed": form.fingerprint, "_import": "1", **data}
    )


def test_the_preview_stores_nothing_and_the_importer_owns_the_result(client, log_in):
    ann = log_in("ann", *EDIT, "operate_jobqueueentry")
    preview = client.post(IMPORT, {"file": upload(ACTIVE), "ready": "on"})
    assert "1 new" in preview.text
    assert "&lt;b&gt;Nightly" in preview.text
    assert not JobQueueEntry.objects.exists()
    assert "Imported from jobs.json" in confirm(client, preview, ready="on").text
    entry = JobQueueEntry.objects.get()
    assert (entry.user, entry.status) == (ann, "ready")


def test_only_what_was_previewed_is_imported(client, log_in):
    log_in("root", is_superuser=True)
    client.post(IMPORT, {"file": upload(ACTIVE), "_import": "1"})
    preview = client.post(IMPORT, {"file": upload(ACTIVE)})
    assert "a new preview" in confirm(client, preview, ready="on").text
    assert "a new preview" in confirm(client, preview, file=upload(own({}))).text
    assert "Choose a file" in confirm(client, preview, kept_file="altered:x").text
    assert not JobQueueEntry.objects.exists()
    assert confirm(client, preview).status_code == 302
    assert JobQueueEntry.objects.get().status == "on_hold"


def test_ready_needs_the_permission_to_operate(client, log_in):
    log_in("ann", *EDIT)
    confirm(client, client.post(IMPORT, {"file": upload(ACTIVE), "ready": "on"}), ready="on")
    assert JobQueueEntry.objects.get().status == "on_hold"


def test_invalid_rows_stop_the_import_unless_they_are_skipped(client, log_in):
    log_in("ann", *EDIT)
    file = own({}, {"priority": "high"})
    preview = client.post(IMPORT, {"file": upload(file)})
    assert "priority: “high” is not a whole number" in preview.text
    assert 'name="_import"' not in preview.text
    confirm(client, preview)
    assert not JobQueueEntry.objects.exists()
    confirm(client, client.post(IMPORT, {"file": upload(file), "skip_invalid": "on"}), skip_invalid="on")
    assert JobQueueEntry.objects.count() == 1


def test_an_unreadable_file_is_a_form_error(client, log_in):
    log_in("ann", *EDIT)
    assert "format is not known" in client.post(IMPORT, {"file": upload({"a": 1})}).text
    assert "is empty" in client.post(IMPORT, {"file": SimpleUploadedFile("a.csv", b"")}).text
    assert "not a known time zone" in client.post(IMPORT, {"file": upload(ACTIVE), "time_zone": "Mars"}).text


def test_a_file_too_large_for_the_page_is_chosen_again(client, log_in, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 12_000
    log_in("ann", *EDIT)
    file = own({"parameter_string": os.urandom(4000).hex()})
    preview = client.post(IMPORT, {"file": upload(file)})
    assert "Choose it again" in preview.text
    confirm(client, preview, file=upload(file))
    assert JobQueueEntry.objects.exists()


@pytest.mark.parametrize(
    ("granted", "statuses"),
    [((), (403, 403)), (("view_jobqueueentry",), (403, 200)), (EDIT[:1], (403, 403)), (EDIT, (200, 200))],
)
def test_who_may_open_the_pages(granted, statuses, client, log_in):
    assert {client.get(url).status_code for url in (IMPORT, EXPORT)} == {302}
    log_in("ann", *granted)
    assert (client.get(IMPORT).status_code, client.get(EXPORT).status_code) == statuses


@pytest.mark.parametrize("format", ["json", "csv", "xlsx"])
def test_the_download_is_the_commands_file(format, client, log_in):
    log_in("root", is_superuser=True)
    make_entry(description="=1+1")
    response = client.get(EXPORT, {"format": format})
    assert response["Content-Disposition"] == f'attachment; filename="job-queue.{format}"'
    assert b"".join(response.streaming_content) == exported(format)


def test_messages_name_the_pages_fields_and_no_flags(client, log_in):
    log_in("root", is_superuser=True)
    content = "object_id;description;expiration\nnoop;SyncÜbertragung prüfen;01/02/2090".encode("cp1252")
    preview = client.post(IMPORT, {"file": SimpleUploadedFile("jobs.csv", content)}).text
    refusal = client.post(IMPORT, {"file": SimpleUploadedFile("jobs.csv", content), "encoding": "utf-8"}).text
    assert all(
        words in preview
        for words in ("Encoding: Windows-1252", "SyncÜbertragung prüfen", "the field “Date Order”")
    )
    for page in (preview, refusal):
        assert "the field “Encoding”" in page
        assert "--encoding" not in page and "--date-order" not in page
