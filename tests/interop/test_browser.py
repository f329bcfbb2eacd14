"""Pages in a browser: live updates, layout, and what other origins can do."""

import re
import sys

from browser_rig import TOKEN, WORKERS, figure, sign_in, ticked, wait_for_an_update
from playwright.sync_api import expect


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
    assert ticked(page) == [last]

    link = page.get_by_role("link", name="remove 1 node")
    link.focus()
    gateway.ok("POST", "/v1/freezes", {"cloud": "aws", "node_group": "mine", "reason": "again"}, token=TOKEN)
    expect(page.get_by_role("link", name="freeze: again")).to_be_visible()
    expect(link).to_be_focused()


def test_focus_moves_to_the_next_row_and_onto_no_control_when_an_update_removes_its_row(visit, gateway):
    page = visit(f"{WORKERS}&state=running")
    first, second = (row.get_attribute("data-key") for row in page.locator("tr:has([name=node])").all()[:2])
    page.get_by_label(f"Select {first}").focus()
    gateway.ok("POST", "/v1/clouds/aws/node-groups/mine/remove-nodes", {"ids": [first]}, token=TOKEN)
    expect(page.get_by_label(f"Select {first}")).to_have_count(0)
    wait_for_an_update(page)
    expect(page.locator(f'tr[data-key="{second}"]')).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.get_by_label(f"Select {second}")).to_be_focused()

    freeze = gateway.ok("POST", "/v1/freezes", {"reason": "briefly"}, token=TOKEN)
    page.get_by_role("button", name="Lift").focus()
    gateway.ok("DELETE", f"/v1/freezes/{freeze['id']}", token=TOKEN)
    expect(page.get_by_role("button", name="Lift")).to_have_count(0)
    expect(page.get_by_role("main")).to_be_focused()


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


OVERFLOWING = """() => [document.documentElement, ...document.querySelectorAll(".table")]
    .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.innerText.slice(0, 40))"""


def test_an_error_and_a_long_name_push_nothing_out_of_view(browser, serve, sim):
    name = "n" * 200
    sim.ok("POST", "/_sim/groups", {"provider": "aws", "name": name, "desired": 1})
    sim.ok("PATCH", f"/_sim/groups/{name}", {"launches": "stall"})
    gateway = serve(sim, f'allow_writes = true\nnode_groups = [{{ id = "{name}" }}]')
    gateway.ok("POST", f"/v1/clouds/aws/node-groups/{name}/increase", {"delta": 1})
    gateway.ok("POST", "/v1/freezes", {"cloud": "aws", "node_group": name, "reason": name})
    sim.ok("POST", "/_sim/faults", {"action": "DescribeInstances", "fault": "denied"})
    gateway.request("GET", "/v1/clouds/aws/instances")
    with browser.new_context(base_url=gateway.url) as context:
        page = context.new_page()
        for address in ["/node-groups", f"/node-group?cloud=aws&id={name}", "/operations", "/"]:
            page.goto(address)
            for width in [360, 768, 1100, 1440]:
                page.set_viewport_size({"width": width, "height": 900})
                assert page.evaluate(OVERFLOWING) == [], (address, width)
        expect(page.get_by_label("Clouds")).to_contain_text("UnauthorizedOperation")


def test_a_mistyped_address_gets_a_page_that_leads_on(visit):
    page = visit("/node-grups")
    expect(page.get_by_role("alert")).to_contain_text('There is no page "/node-grups"')
    page.get_by_role("link", name="Node groups").click()
    expect(page.get_by_role("link", name="mine")).to_be_visible()
    page.problems[:] = [problem for problem in page.problems if "404" not in problem]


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
        sign_in(page)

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
