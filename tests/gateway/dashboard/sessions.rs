//! Signing in and out.

use super::browsing::{confirmation_of, resize_to};
use super::{Form, encoded, page, submit, with_roles, with_workers};
use crate::harness::{Reply, Setup, TestApp, token_of};

const HOUR: u64 = 3600;

async fn start() -> TestApp {
    with_roles(Setup::new().await.aws("")).start().await
}

async fn sign_in(app: &TestApp, client: &str) -> String {
    let reply = submit(app, "/sign-in", &[("token", token_of(client))]).await;
    reply.header("set-cookie").split(';').next().unwrap().to_owned()
}

async fn works(app: &TestApp, cookie: &str) -> bool {
    app.get("/").header("cookie", cookie).await.status == 200
}

#[tokio::test]
async fn a_pasted_token_becomes_a_guarded_cookie_with_that_clients_role() {
    let app = start().await;
    assert_eq!(app.get("/caches?span=1h").await.header("location"), "/sign-in?next=%2Fcaches%3Fspan%3D1h");
    let pasted = format!("\u{feff} Bearer {}\r\n", token_of("read"));
    let reply = submit(&app, "/sign-in", &[("token", pasted.as_str()), ("next", "/caches?span=1h")]).await;
    assert_eq!(reply.header("location"), "/caches?span=1h");
    let (cookie, attributes) = reply.header("set-cookie").split_once("; ").unwrap();
    assert_eq!(attributes, "Path=/; Max-Age=2592000; HttpOnly; SameSite=Strict");
    assert!(!cookie.contains(&token_of("read")));

    assert!(works(&app, &format!("theirs=a=b; {cookie}; other=1")).await);
    app.get("/v1/clouds").header("cookie", cookie).await.ok();
    app.delete("cache").header("cookie", cookie).await.problem(403, "forbidden");
    app.as_client("unknown").get("/v1/clouds").header("cookie", cookie).await.problem(401, "unauthenticated");
    assert!(!works(&app, &format!("fleetgate_session={}", token_of("read"))).await);
}

#[tokio::test]
async fn the_cookie_is_secure_behind_a_proxy_that_ends_tls() {
    let app = start().await;
    let request = app.request("POST", "/sign-in").header("origin", "https://gateway.example");
    let reply = request.header("sec-fetch-site", "same-origin").body(format!("token={}", token_of("read"))).await;
    assert!(reply.header("set-cookie").ends_with("; Secure"));
}

#[tokio::test]
async fn signing_in_never_leads_to_another_site() {
    let app = start().await;
    for next in ["//other.example", "https://other.example", "/\\other.example", "/\t/other.example", "/\r\nX: y", ""] {
        let reply = submit(&app, "/sign-in", &[("token", token_of("read").as_str()), ("next", next)]).await;
        assert_eq!(reply.header("location"), "/", "{next:?}");
        let linked = app.get(format!("/sign-in?{}", encoded(&[("next", next)]))).header("sec-fetch-site", "cross-site");
        assert!(linked.await.text.contains("<a href=\"/\">Continue"), "{next:?}");
    }
}

/// The sign-in page that `reply` leads to, asked for with the cookie that it sets.
async fn sign_in_page(app: &TestApp, reply: &Reply) -> Reply {
    reply.expect(303);
    app.get(reply.header("location")).header("cookie", reply.header("set-cookie").split(';').next().unwrap()).await
}

#[tokio::test]
async fn a_confirmation_without_a_session_says_that_nothing_was_done_and_signing_in_returns_to_it() {
    let app = with_roles(with_workers().await).start().await;
    let writer = app.as_client("write");
    writer.get("node-groups/workers").await.ok();
    let unsent = confirmation_of(&writer, resize_to(&writer, "5").await).await.send(&app).await;
    let asked = sign_in_page(&app, &unsent).await;
    assert!(asked.text.contains("nothing was done") && asked.header("set-cookie").contains("Max-Age=0;"));
    assert!(!page(&app, unsent.header("location")).await.contains("nothing was done"), "a link cannot say so");

    let signed_in = Form::with_button(&asked.text, "Sign in").with("token", &token_of("write")).send(&app).await;
    let cookie = signed_in.header("set-cookie").split(';').next().unwrap();
    let preview = app.get(signed_in.header("location")).header("cookie", cookie).await.text;
    assert!(preview.contains("3 → 5") && preview.contains(">Confirm<"));
    assert_eq!(app.sim.calls("SetDesiredCapacity"), 0);
}

#[tokio::test]
async fn a_wrong_token_leads_back_to_the_sign_in_page_which_says_so() {
    let app = start().await;
    let form = Form::on(&app, "/sign-in?next=%2Fcaches", "Sign in").await;
    let again = sign_in_page(&app, &form.with("token", "wrong").send(&app).await).await.text;
    assert!(again.contains("belongs to no configured client") && again.contains("value=\"/caches\""));
}

#[tokio::test]
async fn signing_out_ends_that_session_on_the_server_and_no_other() {
    let app = start().await;
    let first = sign_in(&app, "read").await;
    let second = sign_in(&app, "read").await;
    let reply = app.request("POST", "/sign-out").header("cookie", &first).await;
    assert!(reply.header("set-cookie").contains("Max-Age=0;"));
    assert_eq!((works(&app, &first).await, works(&app, &second).await), (false, true));
}

#[tokio::test]
async fn a_session_ends_after_twelve_idle_hours_or_thirty_days_of_use() {
    let app = start().await;
    let idle = sign_in(&app, "read").await;
    let used = sign_in(&app, "read").await;
    for hours in (10..720).step_by(10) {
        app.advance(10 * HOUR);
        assert!(works(&app, &used).await, "after {hours} hours");
        assert!(hours < 20 || !works(&app, &idle).await);
    }
    app.advance(10 * HOUR);
    assert!(!works(&app, &used).await);
}

#[tokio::test]
async fn too_many_sessions_end_only_the_same_clients_oldest() {
    let app = start().await;
    let [admin, oldest, second] =
        [sign_in(&app, "admin").await, sign_in(&app, "read").await, sign_in(&app, "read").await];
    for _ in 0..63 {
        sign_in(&app, "read").await;
    }
    assert_eq!(
        [works(&app, &admin).await, works(&app, &oldest).await, works(&app, &second).await],
        [true, false, true]
    );
}

#[tokio::test]
async fn a_session_outlives_a_restart_unless_its_token_was_revoked_meanwhile() {
    let app = start().await;
    let [kept, revoked] = [sign_in(&app, "read").await, sign_in(&app, "write").await];
    let mut setup = app.stop().await;
    setup.variables.push(("TOKEN_write".into(), token_of("next")));
    let app = setup.start().await;
    assert_eq!([works(&app, &kept).await, works(&app, &revoked).await], [true, false]);

    let mut setup = app.stop().await;
    setup.variables.pop();
    assert!(!works(&setup.start().await, &revoked).await, "a token that comes back revives no session");
}
