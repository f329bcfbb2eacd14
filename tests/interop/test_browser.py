"""The dashboard in real Chromium. Any console error, or any request that leaves the gateway, fails a test."""

import re
import shutil
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

TOKEN = "browser-test-token-0123456789"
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


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "install Chromium and put it on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET_CHROMIUM)


@pytest.fixture
def gateway(sim, serve):
    sim.ok("POST", "/_sim/groups", {"provider": "aws", "name": "mine", "desired": 3})
    settings = (
        'allow_writes = true\nnode_groups = [{ id = "mine" }]\n[clients.on-call]\ntoken_env = "T"\nrole = "admin"'
    )
    server = serve(sim, settings, env={"T": TOKEN})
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
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        return page

    yield open_page
    problems = [problem for page in pages for problem in page.problems]
    for page in pages:
        page.context.close()
    assert problems == []


def figure(page, label):
    return page.locator(f'.tile[data-key="{label}"] strong')


def wait_for_an_update(page):
    clock = page.locator(".clock time")
    expect(clock).not_to_have_text(clock.inner_text())


def test_figures_change_without_a_reload_and_scripts_cannot_read_the_session(visit, gateway, sim):
    page = visit("/")
    expect(figure(page, "Requests")).to_have_text("1")
    page.evaluate("window.untouched = true")
    for instance in sim.ok("GET", "/_sim/instances")["ids"][:5] * 4:
        gateway.ok("GET", f"/v1/clouds/aws/instances/{instance}", token=TOKEN)
    expect(figure(page, "Requests")).to_have_text("21")
    expect(page.get_by_role("row", name="on-call")).to_contain_text("21")

    sim.ok("POST", "/_sim/faults", {"action": "DescribeInstances", "fault": "denied"})
    gateway.request("GET", "/v1/clouds/aws/instances", token=TOKEN)
    expect(page.get_by_label("Health")).to_contain_text("aws denies DescribeInstances")
    assert page.evaluate("[window.untouched, document.cookie]") == [True, ""]


@pytest.mark.parametrize("scripts", [True, False], ids=["with JavaScript", "without JavaScript"])
def test_an_operator_resizes_removes_freezes_and_signs_out(visit, sim, scripts):
    page = visit("/node-groups", java_script_enabled=scripts)
    page.get_by_role("link", name="mine").click()
    page.get_by_label("New target size").fill("5")
    page.keyboard.press("Enter")
    expect(page.get_by_text("3 → 5")).to_be_visible()
    assert sim.ok("GET", "/_sim/groups/mine")["desired"] == 3
    page.get_by_role("button", name="Confirm").click()
    expect(figure(page, "Target")).to_have_text("5")
    page.reload()
    assert sim.ok("GET", "/_sim/calls/SetDesiredCapacity")["count"] == 1

    chosen = sim.ok("GET", "/_sim/groups/mine")["members"][1]
    page.get_by_label(f"Select {chosen}").check()
    page.get_by_role("button", name="Preview removal").click()
    page.get_by_role("button", name="Confirm").click()
    expect(figure(page, "Target")).to_have_text("4")
    group = sim.ok("GET", "/_sim/groups/mine")
    assert group["desired"] == 4 and chosen not in group["members"]

    page.get_by_label("Reason").fill("failover")
    page.get_by_role("button", name="Freeze").click()
    page.get_by_role("button", name="Lift").click()
    expect(page.get_by_text("Writes are frozen")).to_have_count(0)

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_focus_typing_and_ticks_survive_updates_that_change_the_page(visit, gateway, sim):
    page = visit(WORKERS)
    first, _, last = sim.ok("GET", "/_sim/groups/mine")["members"]
    page.get_by_label(f"Select {last}").check()
    page.get_by_label("New target size").fill("7")
    page.get_by_label("Reason").press_sequentially("databse")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")

    gateway.ok("POST", "/v1/clouds/aws/node-groups/mine/remove-nodes", {"ids": [first]}, token=TOKEN)
    gateway.ok("POST", "/v1/clouds/aws/node-groups/mine/refresh", token=TOKEN)
    gateway.ok("POST", "/v1/freezes", {"reason": "from elsewhere"}, token=TOKEN)
    expect(page.get_by_role("button", name="Lift")).to_be_visible()
    expect(page.get_by_label(f"Select {first}")).to_have_count(0)

    page.keyboard.type("a")
    expect(page.get_by_label("Reason")).to_have_value("database")
    expect(page.get_by_label("New target size")).to_have_value("7")
    assert page.locator("[name=node]:checked").evaluate_all("boxes => boxes.map(box => box.value)") == [last]

    link = page.get_by_role("link", name="remove 1 node")
    link.focus()
    gateway.ok("POST", "/v1/freezes", {"cloud": "aws", "node_group": "mine", "reason": "again"}, token=TOKEN)
    expect(page.get_by_role("link", name="freeze: again")).to_be_visible()
    expect(link).to_be_focused()


@pytest.mark.parametrize("scripts", [True, False], ids=["with JavaScript", "without JavaScript"])
def test_going_back_never_moves_a_tick_to_another_node(visit, gateway, sim, scripts):
    page = visit(WORKERS, java_script_enabled=scripts)
    first, chosen, _ = sorted(sim.ok("GET", "/_sim/groups/mine")["members"])
    page.get_by_label(f"Select {chosen}").check()
    page.get_by_role("button", name="Preview removal").click()
    expect(page.get_by_role("button", name="Confirm")).to_be_visible()

    gateway.ok("POST", "/v1/clouds/aws/node-groups/mine/remove-nodes", {"ids": [first]}, token=TOKEN)
    gateway.ok("POST", "/v1/clouds/aws/node-groups/mine/refresh", token=TOKEN)
    page.go_back()
    expect(page.get_by_label(f"Select {first}")).to_have_count(0)
    assert {box.get_attribute("value") for box in page.locator("[name=node]:checked").all()} <= {chosen}


def test_a_search_is_sent_once_however_long_its_result_stays_open(visit, sim):
    page = visit("/instances")
    page.clock.install()
    page.get_by_role("searchbox").fill("team=web")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name=re.compile(r"\d+ instances"))).to_be_visible()
    sent = []
    page.on("request", lambda request: "/static/" in request.url or sent.append(request.url))
    page.clock.run_for(600_000)
    assert sent == [] and sim.ok("GET", "/_sim/calls/DescribeInstances")["count"] == 1


def test_a_page_says_so_when_the_gateway_stops_answering(visit, gateway):
    page = visit("/")
    gateway.process.terminate()
    expect(page.get_by_role("alert")).to_contain_text("The gateway does not answer")
    page.close()
    page.problems[:] = [problem for problem in page.problems if "net::ERR_" not in problem]


def test_a_page_whose_session_has_ended_asks_for_a_token(visit):
    page = visit("/caches")
    page.context.clear_cookies()
    expect(page.get_by_label("Token")).to_be_visible()


def test_every_page_fits_a_phone_and_the_theme_follows_the_system_until_chosen(visit, gateway):
    gateway.ok("GET", "/v1/clouds/aws/reservations", token=TOKEN)
    terms = {"ami_selector_terms": [{"name": "golden-*"}]}
    gateway.ok("PUT", "/v1/clouds/aws/node-classes/general", terms, token=TOKEN)
    operation = gateway.ok("POST", "/v1/clouds/aws/node-groups/mine/increase", {"delta": 1}, token=TOKEN)
    page = visit("/", viewport={"width": 360, "height": 740}, color_scheme="dark")
    sections = page.get_by_label("Sections").get_by_role("link").evaluate_all("links => links.map(link => link.href)")
    details = [WORKERS, "/instances?q=*", "/node-class?cloud=aws&name=general", f"/operation?id={operation['id']}"]
    for address in sections + details:
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address

    def is_dark():
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128

    assert is_dark()
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    wait_for_an_update(page)
    assert not is_dark()


def test_the_explorer_works_offline_with_the_session(visit):
    page = visit("/docs")
    page.get_by_text("List clouds", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"provider": "aws"')


FETCH = """async ([url, options]) => {
    const reply = await fetch(url, options).catch(() => null);
    return reply && { status: reply.status, headers: Object.fromEntries(reply.headers) };
}"""


def test_a_listed_origin_calls_with_a_token_and_never_with_the_cookie(browser, launch, serve, sim, tmp_path):
    # Other ports of the gateway's host are other origins, to which the browser still sends its cookie.
    (tmp_path / "site").mkdir()
    command = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "--directory", "site", "{port}"]
    listed, unlisted = launch(*command), launch(*command)
    settings = '[clients.tool]\ntoken_env = "T"\nrole = "admin"'
    gateway = serve(sim, settings, env={"T": TOKEN}, top=f'cors_origins = ["{listed.url}"]')
    freezes = f"{gateway.url}/v1/freezes"
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    freeze = {"method": "POST", "body": '{"reason": "from a tool"}'}

    with browser.new_context() as context:
        page = context.new_page()
        page.goto(gateway.url)
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()

        page.goto(unlisted.url)
        assert page.evaluate(FETCH, [freezes, {"headers": bearer}]) is None
        assert page.evaluate(FETCH, [freezes, {**freeze, "credentials": "include"}]) is None

        page.goto(listed.url)
        assert page.evaluate(FETCH, [freezes, {"credentials": "include"}]) is None
        assert page.evaluate(FETCH, [freezes, {**freeze, "credentials": "include"}]) is None
        assert page.evaluate(FETCH, [freezes, {}])["status"] == 401
        assert gateway.ok("GET", "/v1/freezes", token=TOKEN)["items"] == []

        read = page.evaluate(FETCH, [f"{gateway.url}/v1/clouds/aws/instances", {"headers": bearer}])
        assert read["status"] == 200
        assert {"x-request-id", "etag", "age", "cache-status"} <= read["headers"].keys()
        written = page.evaluate(FETCH, [freezes, {**freeze, "headers": {**bearer, "Idempotency-Key": "once"}}])
        assert written["status"] == 201
        [made] = gateway.ok("GET", "/v1/freezes", token=TOKEN)["items"]
        assert (
            page.evaluate(FETCH, [f"{freezes}/{made['id']}", {"method": "DELETE", "headers": bearer}])["status"] == 204
        )
