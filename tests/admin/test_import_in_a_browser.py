import json
import re

from playwright.sync_api import expect

from django_jobqueue.models import JobQueueEntry
from tests.admin.browsing import check, follow, press
from tests.support.marks import once_per_django
from tests.transfer.helpers import make_entry


@once_per_django
def test_an_import_stores_what_it_previewed_or_previews_again(visit, tmp_path):
    entry = make_entry(description='<b id="injected">Posting</b>', priority=1)
    entry.set_status_to_ready()
    file = tmp_path / "jobs.csv"
    file.write_text(
        "id;object_id;description;priority;active;expiration\n"
        ";noop;SyncÜbertragung prüfen;0;;01/02/2090\n"
        f"{entry.pk};noop;Posting;1;No;\n",
        encoding="cp1252",
    )
    page = visit("/admin/django_jobqueue/jobqueueentry/", "boss", is_superuser=True)
    page.get_by_role("link", name="Import", exact=True).click()
    page.get_by_label("File:").set_input_files(file)
    press(page, "Preview")
    expect(page.get_by_text("say with the field “Date Order”")).to_be_visible()
    page.get_by_label("Date Order").select_option("dmy")
    press(page, "Preview")
    # Several of these code pages have Ü and ü in the same places.
    expect(page.get_by_text(re.compile(r"Encoding: Windows-125\d\."))).to_be_visible()
    expect(page.get_by_role("cell", name="SyncÜbertragung prüfen")).to_be_visible()
    changes = page.locator(".jq-transfer-rows tbody tr").first.locator(".jq-transfer-change")
    previewed = ["Status: Active → On Hold", 'Description: <b id="injected">Posting</b> → Posting']
    expect(changes).to_have_text(previewed)

    entry.priority = 7
    entry.save()
    press(page, "Import")
    expect(page.get_by_text("Entries have changed since the preview")).to_be_visible()
    expect(changes).to_have_text([*previewed, "Priority: 7 → 1"])
    assert list(JobQueueEntry.objects.values_list("priority", "status")) == [(7, "ready")]
    check(page)
    page.set_viewport_size({"width": 375, "height": 700})
    check(page)

    press(page, "Import")
    expect(page.get_by_text("Imported: 1 new, 1 updated")).to_be_visible()
    follow(page, "Go to the entries")
    page.get_by_role("link", name="Export", exact=True).click()
    with page.expect_download() as download:
        press(page, "Export")
    entries = json.loads(download.value.path().read_text())["entries"]
    assert {(e["description"], e["priority"], e["active"], e["expiration"]) for e in entries} == {
        ("Posting", 1, False, None),
        ("SyncÜbertragung prüfen", 0, False, "2090-02-01T00:00:00Z"),
    }
