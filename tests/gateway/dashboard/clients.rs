//! What a client's own settings do, and what one client cannot do to another.

use super::{page, stats, submit};
use crate::harness::{Setup, eventually, token_of};

#[tokio::test]
async fn a_client_past_its_rate_is_refused_alone_and_until_its_quota_refills() {
    // So low that real time refills nothing.
    let app = Setup::new().await.aws("").client("slow", "rate = 0.01").client("other", "").start().await;
    let path = format!("instances/{}", app.sim.ec2().seed(1)[0]);
    let slow = app.as_client("slow");
    let other = app.as_client("other");
    slow.get(&path).await.ok();
    for _ in 0..3 {
        let refused = slow.get(&path).no_cache().await;
        refused.problem(429, "rate-limited");
        assert!((1..=100).contains(&refused.header("retry-after").parse::<u32>().unwrap()));
    }
    assert_eq!(slow.get("/").await.status, 429);
    other.get(&path).await.ok();
    assert_eq!(app.sim.total_calls(), 1);
    let busiest = &stats(&other).await["clients"][0];
    assert_eq!((&busiest["name"], &busiest["rate_limited"]), (&"slow".into(), &4.into()));
    app.advance(100);
    slow.get(&path).await.ok();
}

#[tokio::test]
async fn a_clients_max_age_holds_whatever_it_asks_for_and_in_the_dashboards_search() {
    let setup = Setup::new().await.aws("cache = { ttl = \"1h\" }").client("any", "");
    let app = setup.client("minute", "max_age = \"60s\"").client("never", "max_age = \"0s\"").start().await;
    let id = app.sim.ec2().seed(1).remove(0);
    let calls_after = async |client: &str| {
        app.as_client(client).get(format!("instances/{id}")).header("cache-control", "max-age=9999").await.ok();
        app.sim.total_calls()
    };
    assert_eq!([calls_after("any").await, calls_after("minute").await, calls_after("never").await], [1, 1, 2]);
    app.advance(61);
    assert_eq!([calls_after("any").await, calls_after("minute").await], [2, 3]);
    for (client, calls) in [("any", 3), ("never", 4)] {
        page(&app.as_client(client), &format!("/instances?q={id}")).await;
        assert_eq!(app.sim.total_calls(), calls);
    }
}

#[tokio::test]
async fn one_clients_flood_of_misses_does_not_starve_anothers() {
    let setup = Setup::new().await.aws("timeout = \"120s\"\nbudget = { rate = 2, burst = 1 }");
    let app = setup.client("flood", "").client("quiet", "").start().await;
    let id = app.sim.ec2().seed(1).remove(0);
    let quiet = app.as_client("quiet");
    let listing = |n| app.as_client("flood").get(format!("instances?filter=tag:n={n}")).spawn();
    let flood: Vec<_> = (0..110).map(listing).collect();
    let queued = async || stats(&quiet).await["clouds"][0]["budgets"][0]["queued"].as_u64().unwrap_or(0);
    eventually(queued, |queued| *queued >= 80).await;

    quiet.get("instances?filter=tag:team=none").await.ok();
    quiet.get(format!("instances/{id}")).await.ok();
    // In order of arrival, the quiet client would have been served only after all of these.
    assert!(queued().await >= 40);
    assert!(app.sim.total_calls() <= 72);
    flood.iter().for_each(|request| request.abort());
}

#[tokio::test]
async fn no_token_or_cookie_reaches_the_log_or_a_reply_even_at_the_most_verbose_level() {
    let setup = Setup::new().await.aws("").client("ci", "role = \"admin\"");
    let mut command = setup.command("serve");
    command.env("FLEETGATE_LOG", "trace");
    let gateway = crate::harness::Process::start(command).await;
    let path = format!("instances/{}", setup.sim.ec2().seed(1)[0]);
    let wrong = token_of("unknown");
    let signed_in = submit(&gateway, "/sign-in", &[("token", token_of("ci"))]).await;
    let cookie = signed_in.header("set-cookie").split(';').next().unwrap().to_owned();
    let replies = [
        gateway.as_client("ci").get(&path).await,
        gateway.as_client("unknown").get(&path).await,
        submit(&gateway, "/sign-in", &[("token", &wrong)]).await,
        gateway.get("/").header("cookie", &cookie).await,
        gateway.as_client("ci").get("/v1/stats").await,
        gateway.as_client("ci").get("/metrics").await,
        submit(&gateway, "/sign-in", &[("token", token_of("ci"))]).await,
    ];
    assert_eq!(replies.each_ref().map(|reply| reply.status), [200, 401, 401, 200, 200, 200, 303]);
    let log = eventually(async || gateway.log(), |log| log.matches("signed in").count() == 2).await;
    assert!(log.contains("\"TRACE\""));
    let everything = format!("{log}{replies:?}");
    for secret in [&token_of("ci"), &wrong, cookie.split_once('=').unwrap().1] {
        assert!(!everything.contains(secret), "{secret}");
    }
}
