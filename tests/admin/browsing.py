"""What browser tests do on a page. The `visit` fixture opens one."""

from axe_playwright_python.sync_playwright import Axe

PATIENCE = 60_000
OUR_MARKUP = "#content-start"


def strict_policy(get_response):
    def add(request):
        response = get_response(request)
        response.setdefault(
            "Content-Security-Policy",
            "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'",
        )
        return response

    return add


def is_problem(line):
    return line.type == "error" and "favicon" not in line.location["url"]


def check(page):
    """Nothing that a person typed became markup, nothing overflows, and axe finds nothing serious."""
    page.wait_for_load_state()
    assert page.locator("#injected").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    violations = Axe().run(page, OUR_MARKUP, {"resultTypes": ["violations"]}).response["violations"]
    serious = [found for found in violations if found["impact"] in ("serious", "critical")]
    assert [
        (found["id"], node["html"], node["failureSummary"]) for found in serious for node in found["nodes"]
    ] == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.locator(OUR_MARKUP).get_by_role("link", name=name).first.click()
