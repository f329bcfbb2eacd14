"""The dashboard in real Chromium. Any console error, or any request that leaves the gateway, fails a test."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

TOKEN = "browser-test-token-0123456789"
OTHER_TOKEN = "second-browser-token-0123456789"
WORKERS = "/node-group?cloud=aws&id=mine"
QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=60_000)
with_and_without_scripts = pytest.mark.parametrize(
    "scripts", [True, False], ids=["with JavaScript", "without JavaScript"]
)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "install Chromium and put it on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET_CHROMIUM)


@pytest.fixture
def gateway(sim, serve):
    sim.ok("POST", "/_sim/groups", {"provider": "aws", "name": "mine", "desired": 3})
    settings = """
        allow_writes = true
        node_groups = [{ id = "mine" }]
        [clients.on-call]
        token_env = "T"
        role = "admin"
        [clients.colleague]
        token_env = "OTHER"
        role = "admin"
    """
    server = serve(sim, settings, env={"T": TOKEN, "OTHER": OTHER_TOKEN})
    server.ok("GET", "/v1/clouds/aws/node-groups/mine", token=TOKEN)
    return server


@pytest.fixture
def visit(browser, gateway):
    """Opens a path and signs in. A test that causes errors on purpose takes them out of `page.problems`."""
    pages = []

    def open_page(path, **options):
        page = browser.new_context(base_url=gateway.url, **options).new_page()
        pages.append(page)
        page.set_default_timeout(60_000)
        page.problems = problems = []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith((gateway.url + "/", "data:")) or problems.append(sent.url))
        page.goto(path)
        sign_in(page)
        return page

    yield open_page
    problems = [problem for page in pages for problem in page.problems]
    for page in pages:
        page.context.close()
    assert problems == []


def sign_in(page, token=TOKEN):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def press(page, button):
    page.get_by_role("button", name=button).click()


def ticked(page):
    return sorted(box.get_attribute("value") for box in page.locator("[name=node]:checked").all())


def figure(page, label):
    return page.locator(f'.tile[data-key="{label}"] strong')


def wait_for_an_update(page):
    clock = page.locator(".clock time")
    expect(clock).not_to_have_text(clock.inner_text())
