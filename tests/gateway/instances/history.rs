//! What changed on an instance, and who had an address.

use chrono::{DateTime, Utc};
use fleetgate::sim::{Fault, Rule};

use super::*;
use crate::harness::Setup;

const INVENTORY: &str = "inventory = \"1000s\"\nmax_attempts = 1\n";
const ADDRESS: &str = "10.9.8.7";

fn with_address(address: &str) -> InstanceSpec {
    InstanceSpec { private_ip: Some(address.parse().unwrap()), ..InstanceSpec::default().tag("team", "web") }
}

async fn started(setup: Setup) -> (TestApp, String) {
    let id = setup.sim.ec2().launch(with_address(ADDRESS));
    let app = setup.start().await;
    until_saved(&app).await;
    (app, id)
}

/// One instance, which has `ADDRESS`.
async fn recording(lines: &str) -> (TestApp, String) {
    started(Setup::new().await.aws(&format!("{INVENTORY}{lines}"))).await
}

async fn changes(api: &Api, query: &str) -> Value {
    api.get(format!("/v1/changes?{query}")).await.ok()
}

/// Each as its kind and instance.
fn events(list: &Value) -> Vec<(&str, &str)> {
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["kind"].as_str().unwrap(), it["instance"].as_str().unwrap()))
        .collect()
}

async fn until_changes(api: &Api, count: usize) -> Value {
    eventually(async || changes(api, "").await, |list| events(list).len() == count).await
}

fn time(value: &Value) -> DateTime<Utc> {
    value.as_str().unwrap().parse().unwrap()
}

fn retag(app: &TestApp, id: &str, team: &str) {
    app.sim.ec2().update(id, |spec| drop(spec.tags.insert("team".into(), team.into())));
}

/// Follows the cursors.
async fn all_pages(api: &Api, query: &str) -> Vec<Value> {
    let (mut items, mut cursor) = (Vec::new(), json!(""));
    while let Some(next) = cursor.as_str() {
        let page = changes(api, &format!("{query}&cursor={next}")).await;
        items.extend(page["items"].as_array().unwrap().clone());
        cursor = page["next_cursor"].clone();
    }
    items
}

#[tokio::test]
async fn a_change_has_its_old_and_new_values_and_the_times_between_which_it_happened() {
    let (app, id) = recording("").await;
    assert_eq!(events(&changes(&app, "").await), []);
    app.advance(500);
    let happened = app.setup.clock.now();
    app.sim.ec2().update(&id, |spec| {
        spec.state = InstanceState::Stopped;
        spec.instance_type = "c7g.large".into();
        spec.image_id = "ami-new".into();
        spec.instance_profile = Some("admin".into());
        spec.security_groups = vec![("sg-new".into(), "new".into())];
        spec.second_interface = true;
        spec.tags = [("owner".to_owned(), "<ml>".to_owned())].into();
    });
    crawl_again(&app).await;

    let instance = app.get(format!("instances/{id}")).await.ok();
    let interfaces = [0, 1].map(|index| instance["network_interfaces"][index]["id"].as_str().unwrap().to_owned());
    let list = changes(&app, &format!("instance={id}")).await;
    let [change] = &list["items"].as_array().unwrap()[..] else { panic!("{list}") };
    let expected = json!({
        "state": { "old": "running", "new": "stopped" },
        "instance_type": { "old": "m5.large", "new": "c7g.large" },
        "image_id": { "old": InstanceSpec::default().image_id, "new": "ami-new" },
        "instance_profile": { "old": null, "new": "arn:aws:iam::123456789012:instance-profile/admin" },
        "addresses": { "old": [ADDRESS], "new": ["10.128.0.4", ADDRESS] },
        "network_interfaces": { "old": [interfaces[0]], "new": sorted(interfaces.to_vec()) },
        "security_groups": { "old": ["sg-0a1b2c3d4e5f60001"], "new": ["sg-new"] },
        "tags": { "owner": { "old": null, "new": "<ml>" }, "team": { "old": "web", "new": null } },
    });
    assert_eq!((&change["cloud"], &change["kind"], &change["fields"]), (&json!("aws"), &json!("changed"), &expected));
    let seconds = |name: &str| (time(&change[name]) - happened).num_seconds();
    assert!((-560..=-500).contains(&seconds("after")) && (1000..1060).contains(&seconds("before")), "{change}");
    assert_eq!(app.sim.calls(DESCRIBE), 2);
}

#[tokio::test]
async fn an_instance_arrives_is_terminated_and_departs() {
    let (app, _) = recording("").await;
    let id = launch(&app, "api");
    crawl_again(&app).await;
    app.sim.ec2().update(&id, |spec| spec.state = InstanceState::Terminated);
    crawl_again(&app).await;
    app.sim.ec2().remove(&id);
    crawl_again(&app).await;
    let list = changes(&app, "").await;
    assert_eq!(events(&list), [("departed", &*id), ("changed", &id), ("arrived", &id)]);
    let [departed, terminated, arrived] = [0, 1, 2].map(|index| &list["items"][index]["fields"]);
    assert_eq!(arrived["tags"], json!({ "team": { "old": null, "new": "api" } }));
    assert_eq!(terminated["volumes"], json!({ "old": arrived["volumes"]["new"], "new": [] }));
    assert_eq!(departed["state"], json!({ "old": "terminated", "new": null }));

    let page = app.get(format!("/instance?cloud=aws&id={id}")).await;
    page.expect(200);
    for shown in ["no longer has this instance", "state: running → terminated", "+ tag team: api", "departed"] {
        assert!(page.text.contains(shown), "{shown} is not in {}", page.text);
    }
    assert_eq!(app.get(format!("/instance?cloud=aws&id={}", unknown_id(1))).await.status, 404);
}

#[tokio::test]
async fn a_failed_crawl_a_new_order_and_a_field_that_is_not_recorded_are_no_change() {
    let setup = Setup::new().await.aws(INVENTORY);
    setup.sim.ec2().seed_estate(30);
    setup.sim.ec2().configure(|ec2| ec2.short_pages = Some(10));
    let (app, id) = started(setup).await;
    app.sim.inject(Rule::new(DESCRIBE, Fault::Denied).after(1).times(1));
    app.advance(1000);
    eventually(
        async || (app.sim.calls(DESCRIBE), inventory_stats(&app).await),
        |(calls, it)| *calls == 6 && it["crawl"].is_null(),
    )
    .await;
    app.sim.ec2().configure(|ec2| ec2.reversed_lists = true);
    app.sim.ec2().update(&id, |spec| spec.key_name = Some("new".into()));
    crawl_again(&app).await;
    assert_eq!(events(&changes(&app, "").await), []);
}

#[tokio::test]
async fn a_lookup_finds_a_change_before_the_crawl_and_narrows_its_time() {
    let (app, id) = recording("").await;
    let look = async || app.get(format!("instances/{id}")).no_cache().await.ok();
    app.advance(500);
    look().await;
    retag(&app, &id, "api");
    look().await;
    let change = until_changes(&app, 1).await["items"][0].clone();
    assert!((time(&change["before"]) - time(&change["after"])).num_seconds() < 60, "{change}");

    let app = app.restart().await;
    assert_eq!(app.get(format!("instances/{id}")).await.ok()["tags"]["team"], "api");
    crawl_again(&app).await;
    assert_eq!((&changes(&app, "").await["items"], app.sim.calls(DESCRIBE)), (&json!([change]), 4));
}

#[tokio::test]
async fn what_changed_while_the_gateway_was_down_is_recorded_unless_nothing_was_stored() {
    for (lines, expected) in [("", 2), ("inventory_in_memory = true", 0)] {
        let (app, id) = recording(lines).await;
        let since = time(&changes(&app, "").await["clouds"][0]["complete_since"]);
        let setup = app.stop().await;
        setup.sim.ec2().remove(&id);
        setup.sim.ec2().launch(InstanceSpec::default());
        setup.clock.advance(std::time::Duration::from_hours(24));
        let app = setup.start().await;
        app.get("instances").await.ok();
        until_saved(&app).await;
        let list = changes(&app, "").await;
        assert_eq!(events(&list).len(), expected);
        assert_eq!(time(&list["clouds"][0]["complete_since"]) == since, expected > 0);
        for change in list["items"].as_array().unwrap() {
            assert_eq!((time(&change["before"]) - time(&change["after"])).num_hours(), 24);
        }
    }
}

#[tokio::test]
async fn an_address_finds_everyone_who_had_it_and_who_had_it_when() {
    let (app, first) = recording("").await;
    let holders = async |query: String| {
        let list = changes(&app, &format!("address={ADDRESS}&{query}")).await;
        Vec::from_iter(list["holders"].as_array().unwrap().iter().map(|it| it["instance"].as_str().unwrap().to_owned()))
    };
    let at = |time: DateTime<Utc>| format!("since={0}&until={0}", time.format("%FT%T%.3fZ"));
    let unchanged = changes(&app, &format!("address={ADDRESS}")).await;
    assert_eq!(unchanged["holders"], json!([{ "cloud": "aws", "instance": first, "from": null, "until": null }]));
    let early = app.setup.clock.now();
    crawl_again(&app).await;
    app.sim.ec2().remove(&first);
    launch(&app, "unrelated");
    crawl_again(&app).await;
    app.advance(1);
    let between = app.setup.clock.now();
    crawl_again(&app).await;
    let second = app.sim.ec2().launch(with_address(ADDRESS));
    crawl_again(&app).await;
    app.sim.reset_calls();

    assert_eq!(
        events(&changes(&app, &format!("address={ADDRESS}")).await),
        [("arrived", &*second), ("departed", &first)]
    );
    assert_eq!(holders(String::new()).await, [&*second, &first]);
    assert_eq!(holders(at(early)).await, [&*first]);
    assert_eq!(holders(at(between)).await, [""; 0]);
    assert_eq!(holders("since=1s".into()).await, [&*second]);
    assert_eq!(events(&changes(&app, "address=10.9.8.6").await), []);
    let page = app.get(format!("/instances?q={ADDRESS}")).await.text;
    assert!(page.contains("Who had 10.9.8.7") && page.contains(&first) && page.contains("Still has it"), "{page}");
    assert_eq!(app.sim.calls(DESCRIBE), 0);
}

#[tokio::test]
async fn an_ipv6_address_is_found_however_it_is_written() {
    let setup = Setup::new().await.aws(INVENTORY);
    let mut spec = InstanceSpec::default();
    spec.equipment.has_ipv6 = true;
    let id = setup.sim.ec2().launch(spec);
    let (app, _) = started(setup).await;
    let address = app.get(format!("instances/{id}")).await.ok()["network_interfaces"][0]["ipv6_addresses"][0].clone();
    let typed = address.as_str().unwrap().to_uppercase().replace("DB8", "0DB8");
    assert_eq!(changes(&app, &format!("address={typed}")).await["holders"][0]["instance"], id);
    app.sim.ec2().remove(&id);
    crawl_again(&app).await;
    assert_eq!(events(&changes(&app, &format!("address={typed}")).await), [("departed", &*id)]);
}

#[tokio::test]
async fn pages_cover_all_of_a_callers_clouds_once_and_no_other_on_either_engine() {
    let aws = format!("provider = \"aws\"\nregion = \"us-east-1\"\n{INVENTORY}");
    for on_postgres in [false, true] {
        let setup = Setup::new()
            .await
            .aws(INVENTORY)
            .cloud("other", &aws)
            .client("all", "")
            .client("one", "clouds = [\"other\"]");
        let setup = if on_postgres { setup.on_postgres().await } else { setup };
        let ids = setup.sim.ec2().seed(5);
        let app = setup.start().await;
        let (all, one) = (app.as_client("all"), app.as_client("one"));
        for (round, team) in ["a", "b"].into_iter().enumerate() {
            join_all([&all, &one].map(until_saved)).await;
            ids.iter().for_each(|id| retag(&app, id, team));
            app.advance(1000);
            until_changes(&all, 10 * (round + 1)).await;
        }
        let whole = changes(&all, "").await["items"].as_array().unwrap().clone();
        assert!(whole.is_sorted_by(|newer, older| time(&newer["before"]) >= time(&older["before"])));
        assert_eq!(all_pages(&all, "limit=3").await, whole);
        let only = |name: &str, value: &str| Vec::from_iter(whole.iter().filter(|it| it[name] == value).cloned());
        assert_eq!(all_pages(&one, "limit=4").await, only("cloud", "other"));
        assert_eq!(all_pages(&all, "limit=4&cloud=aws").await, only("cloud", "aws"));
        assert_eq!(all_pages(&all, &format!("limit=1&instance={}", ids[2])).await, only("instance", &ids[2]));
        assert_eq!(all_pages(&all, "since=500s").await, whole[..10]);
        assert_eq!(all_pages(&all, "until=1500s").await, whole[10..]);
        assert_eq!(changes(&one, "").await["clouds"].as_array().unwrap().len(), 1);
        one.get("/v1/changes?cloud=aws").await.problem(404, "unknown-cloud");
        assert_eq!(one.get(format!("/instance?cloud=aws&id={}", ids[0])).await.status, 404);
    }
}

#[tokio::test]
async fn the_oldest_changes_go_past_the_cap_and_past_their_time_and_the_list_says_so() {
    let setup = Setup::new().await.aws(&format!("{INVENTORY}history = {{ keep = \"1h\", max_changes = 4 }}"));
    let ids = setup.sim.ec2().seed(3);
    let (app, _) = started(setup).await;
    for team in ["a", "b"] {
        ids.iter().for_each(|id| retag(&app, id, team));
        crawl_again(&app).await;
    }
    let list = changes(&app, "").await;
    let teams =
        list["items"].as_array().unwrap().iter().map(|it| it["fields"]["tags"]["team"]["new"].as_str().unwrap());
    assert_eq!(Vec::from_iter(teams), ["b", "b", "b", "a"]);
    assert!(
        time(&list["clouds"][0]["complete_since"])
            >= time(&list["items"][3]["before"]) - chrono::TimeDelta::milliseconds(1)
    );
    app.advance(3000);
    until_changes(&app, 3).await;
    app.advance(700);
    until_changes(&app, 0).await;
}

#[tokio::test]
async fn a_cloud_that_records_nothing_says_so() {
    for lines in ["", "inventory = \"1000s\"\nhistory.max_changes = 0"] {
        let app = TestApp::start(lines).await;
        let id = launch(&app, "web");
        assert!(app.get("/v1/changes?cloud=aws").await.problem(422, "unsupported").contains("`inventory`"));
        assert_eq!(changes(&app, "").await["clouds"], json!([{ "cloud": "aws", "complete_since": null }]));
        let page = app.get(format!("/instance?cloud=aws&id={id}")).await;
        assert!(page.status == 200 && page.text.contains("records no changes") && page.text.contains("team=web"));
    }
}

#[tokio::test]
async fn a_bad_query_names_its_mistake_and_an_empty_field_is_none() {
    let (app, _) = recording("").await;
    changes(&app, "cloud=&instance=&address=&since=&until=&cursor=").await;
    for (query, cause) in [
        ("instance=web", "is not an instance id"),
        ("address=10.1.2", "not an IP address"),
        ("since=24:62", "`since`"),
        ("since=1h&until=2h", "later than"),
        ("cursor=1.2.3", "cursor"),
        ("adress=10.1.2.3", "address"),
    ] {
        let detail = app.get(format!("/v1/changes?{query}")).await.problem(400, "invalid-request");
        assert!(detail.contains(cause), "{detail}");
    }
}

#[tokio::test]
async fn the_timeline_shows_while_the_cloud_is_down_and_keeps_tags_as_text() {
    let (app, id) = recording("").await;
    retag(&app, &id, "<script>");
    crawl_again(&app).await;
    assert!(app.get("/instances").await.text.contains(&format!("/instance?cloud=aws&#38;id={id}")));
    app.sim.fail(DESCRIBE, Fault::Unavailable);
    app.advance(3000);
    let page = app.get(format!("/instance?cloud=aws&id={id}")).await;
    assert!(page.status == 503 && page.text.contains("tag team: web → &#60;script&#62;"), "{}", page.text);
}

#[tokio::test]
async fn no_holder_is_guessed_across_a_gap_in_the_history() {
    let (app, _) = recording("inventory_in_memory = true").await;
    let gone = app.sim.ec2().launch(with_address("10.1.1.1"));
    crawl_again(&app).await;
    let before_gap = app.setup.clock.now().format("%FT%T%.3fZ").to_string();
    app.advance(10);
    let setup = app.stop().await;
    setup.sim.ec2().remove(&gone);
    let next = setup.sim.ec2().launch(with_address("10.1.1.1"));
    let app = setup.start().await;
    until_saved(&app).await;
    let list = changes(&app, "address=10.1.1.1").await;
    assert_eq!(list["holders"], json!([{ "cloud": "aws", "instance": next, "from": null, "until": null }]));
    assert_eq!(events(&list), [("arrived", &*gone)]);
    assert_eq!(changes(&app, &format!("address=10.1.1.1&until={before_gap}")).await["holders"], json!([]));
}

#[tokio::test]
async fn the_first_request_after_a_restart_finds_an_address() {
    let (app, id) = recording("").await;
    let app = app.restart().await;
    assert_eq!(changes(&app, &format!("address={ADDRESS}")).await["holders"][0]["instance"], id);
}
