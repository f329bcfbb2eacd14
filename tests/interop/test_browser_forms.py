"""Forms in a browser: Back and reloading, ticks, and sessions that end or change in another tab."""

import pytest
from browser_rig import (
    OTHER_TOKEN,
    TOKEN,
    WORKERS,
    figure,
    press,
    sign_in,
    ticked,
    wait_for_an_update,
    with_and_without_scripts,
)
from playwright.sync_api import expect


def preview_resize(page, size):
    page.get_by_label("New target size").fill(str(size))
    press(page, "Preview resize")
    expect(page.get_by_text(f"3 → {size}")).to_be_visible()


def resizes(sim):
    return sim.ok("GET", "/_sim/calls/SetDesiredCapacity")["count"]


@with_and_without_scripts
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


@with_and_without_scripts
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
    assert set(ticked(page)) <= {chosen}


@with_and_without_scripts
def test_back_and_reload_never_send_a_form_again(visit, gateway, sim, scripts):
    reason = '"drill" ⚠️ C:\\ops'
    page = visit(WORKERS, java_script_enabled=scripts)
    preview_resize(page, 5)
    freeze = gateway.ok("POST", "/v1/freezes", {"reason": reason}, token=TOKEN)
    press(page, "Confirm")
    expect(page.get_by_role("alert")).to_contain_text(reason)
    gateway.ok("DELETE", f"/v1/freezes/{freeze['id']}", token=TOKEN)
    page.reload()
    expect(page.get_by_label("New target size")).to_have_value("5")
    page.go_back()
    expect(page.get_by_text("cannot be used again")).to_be_visible()
    assert resizes(sim) == 0

    page.go_forward()
    preview_resize(page, 5)
    press(page, "Confirm")
    expect(figure(page, "Target")).to_have_text("5")
    page.go_back()
    page.get_by_role("link", name="See what came of it").click()
    expect(page.locator("#message")).to_contain_text("from 3 to 5")
    assert resizes(sim) == 1


@with_and_without_scripts
def test_an_error_is_in_view_beside_its_form(visit, scripts):
    page = visit("/caches", java_script_enabled=scripts, viewport={"width": 390, "height": 400})
    page.get_by_label("Only this id").fill("i-0123456789abcdef0")
    press(page, "Invalidate")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(page.get_by_label("Only this id")).to_have_value("i-0123456789abcdef0")
    page.locator("[name=kind]").select_option("instances")
    press(page, "Invalidate")
    expect(page.locator("#message")).to_contain_text("Nothing was dropped")


def grow(gateway, sim, size):
    sim.ok("PATCH", "/_sim/groups/mine", {"desired": size})
    gateway.ok("POST", "/v1/clouds/aws/node-groups/mine/refresh", token=TOKEN)
    return [node["id"] for node in gateway.ok("GET", "/v1/clouds/aws/node-groups/mine/nodes", token=TOKEN)["items"]]


@with_and_without_scripts
def test_ticks_are_kept_across_pages_and_filters(visit, gateway, sim, scripts):
    nodes = grow(gateway, sim, 55)
    page = visit(WORKERS, java_script_enabled=scripts)
    page.get_by_label(f"Select {nodes[0]}").check()
    page.get_by_label(f"Select {nodes[1]}").check()
    press(page, "Next")
    page.get_by_label(f"Select {nodes[54]}").check()
    page.get_by_label(f"Select {nodes[1]}").uncheck()
    page.get_by_label("Id or zone").fill(nodes[7])
    page.keyboard.press("Enter")
    page.get_by_label(f"Select {nodes[7]}").check()
    chosen = sorted([nodes[0], nodes[7], nodes[54]])
    assert ticked(page) == chosen

    press(page, "Preview removal")
    press(page, "Confirm")
    expect(figure(page, "Target")).to_have_text("52")
    assert sorted(set(nodes) - set(sim.ok("GET", "/_sim/groups/mine")["members"])) == chosen


def test_ticks_outlast_the_charts_span_and_other_forms_but_not_their_removal(visit, gateway, sim):
    nodes = grow(gateway, sim, 55)
    page = visit(WORKERS)
    page.get_by_label(f"Select {nodes[0]}").check()
    press(page, "Next")
    page.get_by_label(f"Select {nodes[54]}").check()
    page.get_by_label("Replace them").check()
    page.get_by_role("navigation", name="Span of the charts").get_by_role("link").last.click()
    page.wait_for_url("**span=*")
    press(page, "Read it again now")
    expect(page.get_by_text("The group was read again.")).to_be_visible()
    expect(page.locator("[name=node]:checked")).to_have_count(2)
    assert ticked(page) == [nodes[0], nodes[54]]
    expect(page.get_by_label("Replace them")).to_be_checked()

    page.get_by_label("Replace them").uncheck()
    press(page, "Preview removal")
    press(page, "Confirm")
    expect(figure(page, "Target")).to_have_text("53")
    wait_for_an_update(page)
    assert ticked(page) == []


def test_a_tick_follows_its_node_when_an_update_moves_it_to_another_page(visit, gateway, sim):
    nodes = grow(gateway, sim, 55)
    page = visit(WORKERS)
    press(page, "Next")
    page.get_by_label(f"Select {nodes[50]}").check()
    press(page, "Previous")
    expect(page.get_by_role("group", name="Also ticked")).to_contain_text(nodes[50])
    gateway.ok("POST", "/v1/clouds/aws/node-groups/mine/remove-nodes", {"ids": [nodes[1]]}, token=TOKEN)
    gateway.ok("POST", "/v1/clouds/aws/node-groups/mine/refresh", token=TOKEN)
    expect(page.get_by_role("row").filter(has_text=nodes[50]).get_by_role("checkbox")).to_be_checked()
    page.get_by_label("State").select_option("running")
    press(page, "Filter")
    gateway.ok("POST", "/v1/clouds/aws/node-groups/mine/remove-nodes", {"ids": [nodes[50]]}, token=TOKEN)
    expect(page.get_by_role("group", name="Also ticked")).to_contain_text(nodes[50])
    wait_for_an_update(page)
    assert ticked(page) == [nodes[50]]


def test_a_page_whose_session_has_ended_asks_for_a_token(visit):
    page = visit("/caches")
    page.context.clear_cookies()
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_confirmation_after_the_session_ended_says_so_and_signing_in_returns_to_it(visit, sim):
    page = visit(WORKERS)
    preview_resize(page, 5)
    page.context.clear_cookies()
    press(page, "Confirm")
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    page.get_by_label("Token").fill("mistyped")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("no configured client")
    page.reload()
    sign_in(page)
    assert resizes(sim) == 0
    press(page, "Confirm")
    expect(figure(page, "Target")).to_have_text("5")


def sign_in_elsewhere(page):
    second = page.context.new_page()
    second.goto("/sign-in")
    sign_in(second, OTHER_TOKEN)
    return second


@pytest.mark.parametrize("address", ["/", "/instances"], ids=["a live page", "a fixed page"])
def test_every_tab_shows_who_is_signed_in(visit, address):
    page = visit(address)
    second = sign_in_elsewhere(page)
    expect(page.get_by_role("banner")).to_contain_text("colleague")
    press(second, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()


def test_without_javascript_a_tab_that_shows_the_old_name_does_not_act_as_the_new_one(visit, sim):
    page = visit(WORKERS, java_script_enabled=False)
    preview_resize(page, 5)
    sign_in_elsewhere(page)
    press(page, "Confirm")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    expect(page.get_by_role("banner")).to_contain_text("colleague")
    assert resizes(sim) == 0
