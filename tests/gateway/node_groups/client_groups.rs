//! A client that is limited to some groups sees and changes no other.

mod admin;
mod outages;
mod records;

use fleetgate::sim::{GroupSpec, Provider};
use serde_json::{Value, json};

use super::fixture::{Group, prepare, refused, stranger};
use crate::harness::{Api, Request, Setup, TestApp, eventually};

on_every_provider!(
    anothers_group_looks_like_one_that_is_not_served_and_costs_no_call,
    its_own_group_is_read_from_the_cache_and_resized,
    a_fresh_listing_reads_only_its_own_groups,
    anothers_instance_is_in_no_group,
    a_group_comes_and_goes_with_its_tags,
    only_oci_ignores_case_in_the_keys_of_tags,
);

/// Both own the blue group: one by its tags, one by its id.
const LIMITED: [&str; 2] = ["tagged", "named"];

/// The groups are reached as the client `all`.
struct Clusters {
    app: TestApp,
    blue: Group,
    green: Group,
    /// In the cloud, without tags.
    unserved: Group,
}

fn of_cluster(name: &str) -> GroupSpec {
    GroupSpec::sized(2).tag("cluster", name)
}

/// Returns the ids of the blue, the green and the unserved group.
async fn prepare_clusters(provider: Provider, lines: &str) -> (Setup, [String; 3]) {
    let lines = format!("max_attempts = 1\n{lines}");
    let (setup, [blue, green]) = prepare(provider, [of_cluster("blue"), of_cluster("green")], &lines).await;
    let unserved = setup.sim.groups().create(provider, GroupSpec::sized(2));
    let setup = setup
        .client("all", "role = \"admin\"")
        .client("tagged", "role = \"admin\"\ntags = { cluster = \"blue\" }")
        .client("named", &format!("role = \"admin\"\nnode_groups = [{blue:?}]"));
    (setup, [blue, green, unserved])
}

impl Clusters {
    async fn start(provider: Provider) -> Self {
        let (setup, ids) = prepare_clusters(provider, "").await;
        Self::of(setup.start().await, provider, ids).at_rest().await
    }

    fn of(app: TestApp, provider: Provider, ids: [String; 3]) -> Self {
        let [blue, green, unserved] = ids.map(|id| Group::new(&app.as_client("all"), &app.sim, provider, &id));
        Self { app, blue, green, unserved }
    }

    /// Returns once the first refresh is over, with the counts of calls at zero.
    async fn at_rest(self) -> Self {
        for group in [&self.blue, &self.green] {
            group.get("/template").await.ok();
            eventually(async || group.get("").await.ok(), |group| group["instance_type"].is_string()).await;
        }
        self.app.sim.reset_calls();
        self
    }
}

fn as_client(group: &Group, client: &str) -> Group {
    group.at(&group.api.as_client(client))
}

async fn listed(request: Request, field: &str) -> Vec<Value> {
    request.await.ok()["items"].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

fn freeze(api: &Api, cloud: Option<&str>, group: Option<&str>) -> Request {
    api.post("/v1/freezes", json!({"cloud": cloud, "node_group": group, "reason": "maintenance"}))
}

fn every_request(group: &Group, provider: Provider) -> Vec<Request> {
    let reads = ["", "/nodes", "/template", "/target-size", "/registration"];
    let mut requests = Vec::from(reads.map(|rest| group.get(rest)));
    requests.extend(reads.map(|rest| group.get(rest).no_cache()));
    requests.extend([
        group.increase(1),
        group.increase(1).header("idempotency-key", "unused"),
        group.post("/increase", json!({"delta": 1, "dry_run": true})),
        group.decrease(1),
        group.force(0),
        group.remove(&group.members()),
        group.refresh(),
        group.api.delete(group.path("/registration")),
        freeze(&group.api, Some(provider.name()), Some(&group.id)),
    ]);
    requests
}

async fn anothers_group_looks_like_one_that_is_not_served_and_costs_no_call(provider: Provider) {
    let Clusters { app, green, unserved, .. } = Clusters::start(provider).await;
    green.put("/registration", json!({"max_size": 9})).await.expect(201);
    for client in LIMITED {
        let of_green = every_request(&as_client(&green, client), provider);
        let of_unserved = every_request(&as_client(&unserved, client), provider);
        for (of_green, of_unserved) in of_green.into_iter().zip(of_unserved) {
            let detail = of_green.await.problem(404, "not-found");
            // A long id is shortened, so the two are compared without the id.
            let words = |detail: &str, id: &str| {
                detail.split(' ').filter(|word| !word.contains(&id[..4])).collect::<Vec<_>>().join(" ")
            };
            assert_eq!(words(&detail, &green.id), words(&of_unserved.await.problem(404, "not-found"), &unserved.id));
        }
    }
    assert_eq!((app.sim.total_calls(), green.desired()), (0, 2));
    assert_eq!(green.get("/registration").await.ok()["max_size"], 9);
    assert_eq!(green.operations().await.len(), 1);
}

async fn its_own_group_is_read_from_the_cache_and_resized(provider: Provider) {
    let Clusters { app, blue, .. } = Clusters::start(provider).await;
    for client in LIMITED {
        let own = as_client(&blue, client);
        for rest in ["", "/nodes", "/template", "/target-size"] {
            assert_eq!(own.get(rest).await.ok(), blue.get(rest).await.ok());
        }
        assert_eq!(listed(own.api.get("node-groups"), "id").await, [blue.id.as_str()]);
        assert_eq!(own.owner_of(&blue.members()[0]).await.ok()["id"], blue.id);
    }
    assert_eq!(app.sim.total_calls(), 0);
    for client in LIMITED {
        as_client(&blue, client).increase(1).await.ok();
    }
    assert_eq!((blue.desired(), blue.writes()), (4, 2));
}

async fn a_fresh_listing_reads_only_its_own_groups(provider: Provider) {
    let Clusters { app, blue, green, .. } = Clusters::start(provider).await;
    for group in [&blue, &green] {
        app.sim.groups().set_desired(&group.id, 1);
    }
    for client in LIMITED {
        let listing = blue.api.as_client(client).get("node-groups").no_cache();
        assert_eq!(listed(listing, "target_size").await, [1]);
    }
    assert_eq!((blue.reads(), green.size().await), (2, json!(2)));
}

async fn anothers_instance_is_in_no_group(provider: Provider) {
    let Clusters { app, blue, green, .. } = Clusters::start(provider).await;
    let node = green.members().remove(0);
    for client in LIMITED {
        as_client(&blue, client).owner_of(&node).await.problem(404, "no-node-group");
    }
    assert_eq!(app.sim.total_calls(), 0);

    // These two are not in the index, so the cloud is asked.
    let [in_blue, in_green] = [1, 2].map(|number| stranger(provider, number));
    app.sim.groups().attach(&blue.id, &in_blue);
    app.sim.groups().attach(&green.id, &in_green);
    for client in LIMITED {
        let own = as_client(&blue, client);
        own.owner_of(&node).no_cache().await.problem(404, "no-node-group");
        own.owner_of(&in_green).no_cache().await.problem(404, "no-node-group");
        assert_eq!(own.owner_of(&in_blue).no_cache().await.ok()["id"], blue.id);
        refused(&own.remove(std::slice::from_ref(&node)).await, 409, "not-a-member");
    }
    assert_eq!((listed(green.get("/nodes"), "id").await.len(), green.writes()), (2, 0));
    assert_eq!(green.owner_of(&in_green).no_cache().await.ok()["id"], green.id);
}

async fn a_group_comes_and_goes_with_its_tags(provider: Provider) {
    let Clusters { app, blue, .. } = Clusters::start(provider).await;
    let own = as_client(&blue, "tagged");
    let give_to = |cluster: &str| app.sim.groups().update(&blue.id, |spec| spec.tags = of_cluster(cluster).tags);
    let reads = ["", "/nodes", "/template", "/target-size"].map(|rest| own.get(rest).no_cache());
    let others = [own.refresh(), own.owner_of(&blue.members()[0]).no_cache(), own.increase(1)];
    // Each of these is the first to see that the tag has changed.
    for request in reads.into_iter().chain(others) {
        give_to("green");
        assert_eq!(request.await.status, 404);
        assert!(listed(own.api.get("node-groups"), "id").await.is_empty());
        give_to("blue");
        blue.refresh().await.ok();
        own.get("").await.ok();
    }
    assert_eq!(blue.writes(), 0);
}

async fn only_oci_ignores_case_in_the_keys_of_tags(provider: Provider) {
    let specs = [
        GroupSpec::sized(1).tag("Cluster", "blue").tag("pool", "a"),
        of_cluster("Blue").tag("pool", "b"),
        of_cluster("blue"),
        of_cluster("blue").tag("pool", "c"),
    ];
    let (setup, [other_case, _, _, exact]) = prepare(provider, specs, "").await;
    let app = setup.client("tagged", "tags = { cluster = \"blue\", pool = \"*\" }").start().await;
    let mut expected = if provider == Provider::Oci { vec![other_case, exact] } else { vec![exact] };
    expected.sort();
    assert_eq!(listed(app.as_client("tagged").on_cloud(provider.name()).get("node-groups"), "id").await, expected);
}

#[tokio::test]
async fn a_defined_tag_of_oci_selects_too() {
    let defined_tags = [("Clusters.Name".to_owned(), "blue".to_owned())].into();
    let specs = [GroupSpec { defined_tags, ..GroupSpec::sized(1) }, GroupSpec::sized(1)];
    let (setup, [blue, _]) = prepare(Provider::Oci, specs, "").await;
    let app = setup.client("tagged", "tags = { \"clusters.NAME\" = \"blue\" }").start().await;
    assert_eq!(listed(app.as_client("tagged").on_cloud("oci").get("node-groups"), "id").await, [blue]);
}
