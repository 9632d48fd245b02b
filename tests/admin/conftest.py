import shutil

import pytest
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.handlers.wsgi import WSGIHandler
from django.test import Client
from playwright.sync_api import expect, sync_playwright

from tests.admin.browsing import PATIENCE, is_problem

# Jazzmin links to Google's fonts. Playwright's own way to block requests turns the browser's cache off.
LOOPBACK_ONLY = (
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
)


@pytest.fixture
def staff(make_user):
    """`staff("ann", *permissions)` is a logged-in client, with its `user`."""

    def log_in(name, *permissions, **fields):
        client = Client()
        client.user = make_user(name, *permissions, is_staff=True, **fields)
        client.force_login(client.user)
        return client

    return log_in


@pytest.fixture
def boss(staff):
    return staff("boss", is_superuser=True)


@pytest.fixture(scope="module")
def browser():
    # The shell is the same engine without the browser's own windows, at a fraction of the cost.
    if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    # Playwright's event loop runs in this thread, which makes Django refuse queries.
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        expect.set_options(timeout=PATIENCE)
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *LOOPBACK_ONLY])


@pytest.fixture
def visit(transactional_db, live_server, browser, staff, settings, monkeypatch):
    """Opens a page as a new user, under a policy that forbids inline scripts and other hosts."""
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "tests.admin.browsing.strict_policy"]
    # The server loaded its middleware when it started.
    monkeypatch.setattr(live_server.thread.httpd, "application", StaticFilesHandler(WSGIHandler()))
    contexts, problems = [], []

    def open_page(address, name, *permissions, look=None, **fields):
        context = browser.new_context(base_url=live_server.url, timezone_id="Europe/Berlin", **look or {})
        contexts.append(context)
        context.set_default_timeout(PATIENCE)
        session = staff(name, *permissions, **fields).cookies["sessionid"].value
        context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: is_problem(line) and problems.append(f"{line.text} {line.location}"))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []
