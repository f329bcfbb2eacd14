use std::time::Duration;

use futures::FutureExt;
use reqwest::Method;
use tokio::io::AsyncReadExt;

use super::*;
use crate::cloud::Connection;
use crate::cloud::http::Transport;
use crate::config::{Environment, Settings};
use crate::flow::Term;
use crate::flow::fair_queue::Lane;

#[tokio::test(start_paused = true)]
async fn a_call_counts_once_whether_it_ends_or_is_abandoned() {
    let settings = Settings::load(None).unwrap().clouds.remove("aws").unwrap();
    let upstream = Upstream::new(Arc::new(settings), Clock::default());
    let action = Action::new("Read");
    upstream.read(&action, Priority::Background, || async { Ok(()) }).await.unwrap();
    let hung = upstream.read(&action, Priority::Background, std::future::pending::<Result<(), CloudError>>);
    assert!(hung.now_or_never().is_none());
    let counts = Vec::from_iter(upstream.stats().log.calls.into_iter().map(|((_, outcome), count)| (outcome, count)));
    assert_eq!(counts, [(Outcome::Ok, 1), (Outcome::Failed, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_its_own_lane_made_late_is_not_blamed_on_the_cloud() {
    let settings = Settings::load(None).unwrap().clouds.remove("aws").unwrap();
    let upstream = Upstream::new(Arc::new(settings), Clock::default());
    let action = Action::new("Read");
    let slow_call = || async {
        tokio::time::sleep(Duration::from_secs(7)).await;
        Ok(())
    };
    let reads = (0..120).map(|n| upstream.read(&action, Priority::Read(Lane(1 + n % 2)), slow_call));
    let mut kinds = Vec::from_iter(
        futures::future::join_all(reads).await.into_iter().filter_map(Result::err).map(|error| error.kind),
    );
    kinds.dedup();
    assert_eq!(kinds, [Kind::Timeout]);
}

/// Sends a write whose term ends after its last check and before its connection is made, as in a pause.
/// Returns what the server got.
async fn received_after_a_pause(provider: &str) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let text = format!("[clouds.c]\nprovider = {provider:?}\nregion = \"us-east-1\"\nendpoint = {url:?}\nproxy = {{}}");
    let text = if provider == "aws" { &text } else { text.trim_end_matches("proxy = {}") };
    let settings = Arc::new(Settings::parse(text, "test").unwrap().clouds.remove("c").unwrap());
    let keys = Environment::isolated([("AWS_ACCESS_KEY_ID", "fake"), ("AWS_SECRET_ACCESS_KEY", "fake")]);
    let connection = Connection::open(settings, keys, Clock::default()).await.unwrap();
    let transport = Transport::new(&connection).unwrap();
    let call = async {
        let Some(sdk) = &connection.aws else {
            return transport.send(transport.request(Method::POST, url.parse().unwrap()).body("write")).await.map(drop);
        };
        sdk.verbatim_ec2.as_ref().unwrap().send(hyper::Request::post("/").body("write".into()).unwrap()).await.map(drop)
    };

    let send_by = connection.upstream.deadline();
    let term = Arc::new(Term::new(1, send_by));
    let conditions = WriteConditions { send_by, is_allowed: &|| true, term: Some(&term) };
    let action = Action::new("Write");
    let mut write = Box::pin(connection.upstream.write(&action, conditions, call));
    assert!(futures::poll!(&mut write).is_pending());
    term.end();
    let receive = async {
        let mut received = vec![0; 4096];
        let length = listener.accept().await.unwrap().0.read(&mut received).await.unwrap();
        String::from_utf8_lossy(&received[..length]).into_owned()
    };
    tokio::join!(write, receive).1
}

#[tokio::test]
async fn a_write_is_not_sent_if_its_term_ends_while_it_connects() {
    assert_eq!([received_after_a_pause("aws").await, received_after_a_pause("tencent").await], ["", ""]);
}
