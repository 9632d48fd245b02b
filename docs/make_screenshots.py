"""Makes the pictures in docs/images from the example project, in a database of its own.

    python docs/make_screenshots.py [--all DIRECTORY]

The entries run for real. The day of earlier runs behind the charts is made up.
With --all, every page is saved in light, dark, German and phone width instead, for looking over.
"""

import argparse
import io
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import time, timedelta
from pathlib import Path

import django
from PIL import Image
from playwright.sync_api import Browser, Page, sync_playwright

ROOT = Path(__file__).resolve().parents[1]
ENTRIES = "/admin/django_jobqueue/jobqueueentry/"
LOOKS = {
    "light": {"viewport": {"width": 1360, "height": 900}},
    "dark": {"viewport": {"width": 1360, "height": 900}, "color_scheme": "dark"},
    "phone": {"viewport": {"width": 390, "height": 844}, "is_mobile": True},
    "german": {"viewport": {"width": 1360, "height": 900}, "locale": "de-DE"},
    "german-phone": {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "locale": "de-DE"},
}
#: The pages that the docs show, and the height of each picture.
HEIGHTS = {"list": 900, "card": 900, "overview": 840, "batch": 770}


def stage() -> dict[str, str]:
    """Fills the database, and returns the pages by name."""
    django.setup()
    from django.core.management import call_command
    from django.utils import timezone

    from django_jobqueue import enqueue
    from django_jobqueue.models import (
        JobQueueBatch,
        JobQueueCalendar,
        JobQueueCategory,
        JobQueueEntry,
        JobQueueLogEntry,
    )
    from example_project.operations.jobs import send_payments
    from example_project.sales.jobs import post_invoices, send_reminders

    call_command("migrate", verbosity=0)
    call_command("seed")
    JobQueueCategory.objects.get_or_create(code="BANK", description="Bank transfers")
    calendar, _created = JobQueueCalendar.objects.get_or_create(code="BAVARIA", country="DE", region="BY")
    JobQueueEntry.objects.filter(object_id="70101").delete()
    enqueue(send_reminders, description="Send reminders, export customers").set_on_hold()
    month_end = {"next_run_date_formula": "CM", "calendar": calendar, "on_closed_day": "previous"}
    enqueue(
        post_invoices, description="Month-end posting", recurring=True, starting_time=time(22), **month_end
    )
    office_hours = {"starting_time": time(8), "ending_time": time(18)}
    weekdays = {"run_on_saturday": False, "run_on_sunday": False}
    posting = enqueue(post_invoices, recurring=True, minutes_between_runs=30, **office_hours, **weekdays)
    failed = enqueue(send_payments, description="Send payroll to the bank", category="BANK", rerun_delay=0)
    enqueue(send_payments, category="BANK", rerun_delay=120)

    dice, now = random.Random(7), timezone.now()
    for back in range(140, 0, -1):
        start = now - timedelta(minutes=10 * back + dice.uniform(-9, 9) * (back > 1) * 3)
        broke = back in (9, 22, 23, 61, 62, 63, 110)
        JobQueueLogEntry.objects.create(
            entry=posting,
            object_type=posting.object_type,
            object_id=posting.object_id,
            description=posting.description,
            due_at=start - timedelta(milliseconds=dice.uniform(5, 40)),
            started_at=start,
            ended_at=start + timedelta(seconds=dice.uniform(1, 3) if broke else dice.uniform(3, 9)),
            status="error" if broke else "success",
            cause="exception" if broke else "",
            error_message="ValueError: The posting period is closed." if broke else "",
        )
    app = "/admin/django_jobqueue/jobqueue"
    return {
        "list": ENTRIES,
        "card": f"{ENTRIES}{posting.pk}/change/",
        "failed-card": f"{ENTRIES}{failed.pk}/change/",
        "add": f"{ENTRIES}add/?object_id=50100",
        "overview": f"{ENTRIES}overview/",
        "error": f"{ENTRIES}{failed.pk}/error/",
        "object": f"{ENTRIES}{posting.pk}/record/",
        "events": f"{ENTRIES}{failed.pk}/history/",
        "log": f"{app}logentry/?entry={failed.pk}",
        "run": f"{app}logentry/{JobQueueLogEntry.objects.latest('pk').pk + 1}/change/",
        "batches": f"{app}batch/",
        "batch": f"{app}batch/{JobQueueBatch.objects.get().pk}/change/",
        "members": f"{ENTRIES}?batch={JobQueueBatch.objects.get().pk}",
        "notifications": f"{app}notification/",
        "reports": f"{app}report/",
        "categories": f"{app}category/",
        "category": f"{app}category/BANK/change/",
        "calendar": f"{app}calendar/BAVARIA/change/",
    }


@contextmanager
def demo() -> Iterator[str]:
    """Runs the example's site and queue, and gives the site's address."""
    command = [sys.executable, "manage.py", "demo", "--port", "0"]
    with tempfile.NamedTemporaryFile("r") as log, open(log.name, "w") as output:
        process = subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=output)
        try:
            from django_jobqueue.models import JobQueueEntry
            from tests.support.waiting import wait_for

            entries = JobQueueEntry.objects
            wait_for(entries.filter(status="error", batch=None).exists, 180, "an entry to give up")
            summary = entries.filter(batch_callback="on_complete", status="finished")
            wait_for(summary.exists, 180, "the batch's summary")
            wait_for(
                lambda: not entries.filter(category="TAX").exclude(status="finished"), 180, "the tax calls"
            )
            yield re.findall(r"http://[\d.:]+", log.read())[0]
        finally:
            process.terminate()
            process.wait()


def logged_in(browser: Browser, site: str, **look: object) -> Page:
    page = browser.new_context(
        base_url=site, timezone_id="Europe/Berlin", **{"locale": "en-GB", **look}
    ).new_page()
    page.add_init_script("localStorage.setItem('django.admin.navSidebarIsOpen', 'false')")
    page.goto("/admin/login/")
    page.fill("[name=username]", "demo")
    page.fill("[name=password]", "demo")
    page.click("[type=submit]")
    return page


def save_for_docs(browser: Browser, site: str, pages: dict[str, str]) -> None:
    page = logged_in(browser, site, **LOOKS["light"], device_scale_factor=1.5)
    for name, height in HEIGHTS.items():
        page.set_viewport_size({"width": 1360, "height": height})
        page.goto(pages[name])
        # With 256 colours, the file is less than half the size.
        picture = Image.open(io.BytesIO(page.screenshot())).quantize(method=Image.Quantize.MAXCOVERAGE)
        picture.save(path := ROOT / f"docs/images/{name}.png", optimize=True)
        print(path)


def save_every_look(browser: Browser, site: str, pages: dict[str, str], directory: Path) -> None:
    for look, options in LOOKS.items():
        page = logged_in(browser, site, **options)
        for name, address in pages.items():
            page.goto(address)
            page.screenshot(path=(path := directory / f"{name}-{look}.png"), full_page=True)
            print(path)
        page.context.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", type=Path, metavar="DIRECTORY")
    everything = parser.parse_args().all
    sys.path.insert(0, str(ROOT))
    with tempfile.TemporaryDirectory() as data:
        os.environ.update(EXAMPLE_DATA_DIR=data, DJANGO_SETTINGS_MODULE="example_project.settings")
        pages = stage()
        with demo() as site, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            if everything:
                save_every_look(browser, site, pages, everything)
            else:
                save_for_docs(browser, site, pages)


if __name__ == "__main__":
    main()
