"""The API explorer in a browser: it is readable, fits a phone, shows the focus, and its examples work in the demo."""

from urllib.parse import urlencode

import pytest
from browser_rig import TOKEN, press
from conftest import BINARY, eventually
from playwright.sync_api import expect

LIMITS = "Set the resource limits"
CLAIM = "Claim slots before launching"
RELEASE = "Release a claim"
FREEZE = "Freeze writes"
LIFT = "Lift a freeze"

# Each text whose contrast with what is behind it is below WCAG's 4.5 to 1.
FAINT_TEXTS = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (layers) => {
        for (const colour of layers) {
            canvas.fillStyle = colour;
            canvas.fillRect(0, 0, 1, 1);
        }
        const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data]
            .map((part) => (part <= 10 ? part / 3295 : ((part / 255 + 0.055) / 1.055) ** 2.4));
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const behind = (element) =>
        element ? [...behind(element.parentElement), getComputedStyle(element).backgroundColor] : [];
    const faint = new Set();
    for (const element of document.querySelectorAll("#explorer *")) {
        const hasText = [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
        if (!hasText || !element.checkVisibility()) continue;
        const layers = behind(element);
        const pair = [luminance(layers), luminance([...layers, getComputedStyle(element).color])];
        if (Math.max(...pair) / Math.min(...pair) < 4.5) {
            faint.add(`${element.parentElement.className} > ${element.localName}.${element.className}`);
        }
    }
    return [...faint];
}"""
HAS_FOCUS_MARK = """() => {
    const style = getComputedStyle(document.activeElement);
    return [style.outlineStyle !== "none" && parseFloat(style.outlineWidth) >= 2, document.activeElement.className];
}"""


def execute(page, summary):
    operation = page.locator(".opblock").filter(has=page.get_by_text(summary, exact=True))
    operation.get_by_text(summary, exact=True).click()
    press(operation, "Try it out")
    press(operation, "Execute")
    return operation.locator(".live-responses-table")


def answer_questions(page, agree):
    asked = []
    page.on("dialog", lambda dialog: asked.append(dialog.message) or (dialog.accept() if agree else dialog.dismiss()))
    return asked


def test_the_explorer_works_offline_with_the_session(visit):
    expect(execute(visit("/docs"), "List clouds")).to_contain_text('"provider": "aws"')


def test_a_sample_write_names_a_real_node_and_is_a_dry_run(visit, sim):
    before = sim.ok("GET", "/_sim/groups/mine")
    page = visit("/docs")
    asked = answer_questions(page, agree=False)
    expect(execute(page, "Remove named nodes from a group")).to_contain_text('"state": "planned"')
    assert (asked, sim.ok("GET", "/_sim/groups/mine")) == ([], before)


def test_a_write_that_is_no_dry_run_is_sent_only_with_consent(visit, gateway):
    page = visit("/docs")
    asked = answer_questions(page, agree=False)
    expect(execute(page, LIMITS)).to_contain_text("Nothing was sent.")
    assert asked == ["PUT /v1/clouds/aws/resource-limits is not a dry run, and takes effect at once. Send it?"]
    assert gateway.ok("GET", "/v1/operations", token=TOKEN)["items"] == []


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_it_fits_a_phone_shows_the_focus_and_is_readable_in_the_dark(visit, theme):
    page = visit("/docs", viewport={"width": 390, "height": 800}, color_scheme=theme)
    expect(execute(page, "Set a group's target size")).to_contain_text("planned")
    for summary in ["List clouds", "Remove named nodes from a group", "Unregister a node group"]:
        page.get_by_text(summary, exact=True).click()
    expect(page.get_by_role("button", name="Try it out")).to_have_count(3)
    page.locator(".opblock-post.is-open").get_by_role("tab", name="Schema").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    if theme == "dark":
        assert page.evaluate(FAINT_TEXTS) == []

    page.locator(".opblock-put.is-open .opblock-summary-control").focus()
    for key in ["Shift+Tab"] * 3 + ["Tab"] * 20:
        page.keyboard.press(key)
        is_marked, control = page.evaluate(HAS_FOCUS_MARK)
        assert is_marked, control


def example_request(api, path, operation):
    """The address and the body that the explorer fills in."""
    examples = [it for it in operation.get("parameters", []) if "example" in it]
    query = urlencode({it["name"]: it["example"] for it in examples if it["in"] == "query"}, doseq=True)
    address = path.format(**{it["name"]: it["example"] for it in examples if it["in"] == "path"})
    body = operation.get("requestBody", {}).get("content", {}).get("application/json")
    if body and "example" not in body:
        body = api["components"]["schemas"][body["schema"]["$ref"].split("/")[-1]]
    return f"{address}?{query}", body and body["example"]


@pytest.fixture
def demo(launch):
    demo = launch(BINARY, "demo", "--listen", "127.0.0.1:{port}", "--no-traffic")
    eventually(lambda: "sufficient g4dn.xlarge capacity" in str(demo.request("GET", "/v1/clouds/aws/node-groups")))
    return demo


@pytest.fixture
def context(browser, demo):
    with browser.new_context(base_url=demo.url) as context:
        yield context


def test_what_an_example_makes_in_the_demo_the_next_one_undoes(context):
    page = context.new_page()
    page.goto("/docs")
    asked = answer_questions(page, agree=True)
    for summary, status in [(CLAIM, "201"), (RELEASE, "204"), (FREEZE, "201"), (LIFT, "204")]:
        expect(execute(page, summary).locator("tbody .response-col_status")).to_have_text(status)
    assert len(asked) == 4


def test_every_other_example_works_in_the_demo_and_none_changes_a_cloud(demo, context):
    page = context.new_page()
    page.goto("/docs")
    api = page.evaluate("import('/static/examples.js').then((it) => it.documentWithRealExamples())")

    requests = [(method, path, it) for path, methods in api["paths"].items() for method, it in methods.items()]
    # Last come the writes that would have others refused, and the deletions of what others read.
    late = ("/unavailable", "/freezes")
    requests.sort(key=lambda it: (it[0] == "delete", it[1].endswith(late)))
    refusals = {}
    for method, path, operation in requests:
        if operation["summary"] in (RELEASE, LIFT):
            continue
        status, reply = demo.request(method.upper(), *example_request(api, path, operation))
        if status >= 300:
            refusals[operation["operationId"]] = reply["detail"]
        elif path.endswith("/search"):
            assert reply["items"], path
    assert refusals == {}
    assert not any(it["target_size"] for it in demo.ok("GET", "/v1/operations")["items"])
