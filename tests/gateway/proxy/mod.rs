//! The forward proxy. The simulator checks the tool's own signature, and takes no write under another key.

mod guards;
mod lost_replies;
mod own_writes;
mod relaying;
mod replicas;

use std::time::Duration;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use fleetgate::sim::AWS_ACCOUNT;
use fleetgate::testing::Clock;
use http_body_util::{BodyExt, Full};
use hyper::{HeaderMap, Request};
use hyper_util::rt::TokioIo;
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use crate::harness::{Api, Setup, TestApp, token_of};

const HOST: &str = "ec2.example.test";
const KEY: &str = "FAKE-KEY-OF-A-TOOL";
const SECRET: &str = "fake-secret-of-a-tool";
const RUN: &str = "RunInstances&ImageId=ami-0123456789abcdef0&InstanceType=m5.large&MinCount=1&MaxCount=1";
/// Long enough that they pass only when a test moves the clock.
const EC2_LAG: u64 = 100;
const LAG_WINDOW: u64 = 300;

/// Calls as an SDK does that has `HTTP_PROXY` set.
#[derive(Clone)]
struct Tool {
    gateway: String,
    host: String,
    credentials: Option<String>,
    key: &'static str,
    secret: &'static str,
    region: &'static str,
}

#[derive(Debug)]
struct Answer {
    status: u16,
    headers: HeaderMap,
    text: String,
}

/// The clients `tool` and `admin`, which may write, and `reader`. `lines` replace defaults of the same key.
async fn prepare(lines: &str) -> Setup {
    let defaults = [
        format!("proxy = {{ hosts = [{HOST:?}] }}"),
        "allow_writes = true".into(),
        format!("lag_window = \"{LAG_WINDOW}s\""),
        "cache = { ttl = \"1h\", not_found_ttl = \"1h\" }".into(),
        "budget = { rate = 1000, burst = 1000 }".into(),
    ];
    let is_kept = |default: &String| !lines.lines().any(|line| line.split(' ').next() == default.split(' ').next());
    let defaults: Vec<_> = defaults.into_iter().filter(is_kept).collect();
    let setup = Setup::new().await.aws(&format!("{}\n{lines}", defaults.join("\n")));
    setup.sim.add_aws_key(KEY, SECRET, AWS_ACCOUNT);
    setup.client("tool", "role = \"write\"").client("admin", "role = \"admin\"").client("reader", "")
}

async fn start(lines: &str) -> (TestApp, Tool) {
    let app = prepare(lines).await.start().await;
    let tool = Tool::new(&app, "tool");
    (app, tool)
}

fn lag(app: &TestApp) {
    app.sim.ec2().configure(|switches| switches.read_lag = Duration::from_secs(EC2_LAG));
}

/// The action, state and instances of each proxied write, oldest first.
async fn records(setup: &Setup) -> Vec<(String, String, String)> {
    let mut database = SqliteConnectOptions::new().filename(setup.database()).connect().await.unwrap();
    let all = sqlx::query_as("SELECT action, state, instances FROM proxied_writes ORDER BY sequence");
    all.fetch_all(&mut database).await.unwrap()
}

impl Tool {
    fn new(app: &Api, client: &str) -> Self {
        Self {
            gateway: app.url.trim_start_matches("http://").to_owned(),
            host: HOST.into(),
            credentials: Some(format!("{client}:{}", token_of(client))),
            key: KEY,
            secret: SECRET,
            region: "us-east-1",
        }
    }

    /// `form` begins with the action.
    fn request(&self, form: &str) -> Request<Full<Bytes>> {
        let url = format!("http://{}/", self.host);
        let body = format!("Version=2016-11-15&Action={form}");
        let length = body.len().to_string();
        let headers = [
            ("amz-sdk-invocation-id", "1"),
            ("content-length", length.as_str()),
            ("content-type", "application/x-www-form-urlencoded"),
            ("host", &self.host),
        ];
        let identity = Credentials::new(self.key, self.secret, Some("fake-session".into()), None, "test").into();
        let params = SigningParams::builder().identity(&identity).region(self.region).name("ec2");
        let params = params.time(Clock::default().now().into()).settings(SigningSettings::default());
        let signable = SignableRequest::new("POST", &url, headers.into_iter(), SignableBody::Bytes(body.as_bytes()));
        let signed = sign(signable.unwrap(), &params.build().unwrap().into()).unwrap();
        let mut request = Request::post(&url);
        for (name, value) in headers.into_iter().chain(signed.output().headers()) {
            request = request.header(name, value);
        }
        if let Some(credentials) = &self.credentials {
            request = request.header("proxy-authorization", format!("Basic {}", BASE64_STANDARD.encode(credentials)));
        }
        request.body(body.into()).unwrap()
    }

    async fn send(&self, request: Request<Full<Bytes>>) -> Answer {
        let stream = tokio::net::TcpStream::connect(&self.gateway).await.unwrap();
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await.unwrap().into_parts();
        let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
        Answer { status: head.status.as_u16(), headers: head.headers, text }
    }

    async fn call(&self, form: &str) -> Answer {
        self.send(self.request(form)).await
    }

    async fn ok(&self, form: &str) -> Answer {
        let answer = self.call(form).await;
        assert_eq!(answer.status, 200, "{form}: {}", answer.text);
        answer
    }

    async fn launch(&self) -> String {
        self.ok(RUN).await.first("instanceId")
    }

    async fn describe(&self, id: &str) -> Answer {
        self.call(&format!("DescribeInstances&InstanceId.1={id}")).await
    }

    /// Sorted.
    async fn list(&self, filter: &str, value: &str) -> Vec<String> {
        let listed = self.ok(&format!("DescribeInstances&Filter.1.Name={filter}&Filter.1.Value.1={value}")).await;
        crate::instances::sorted(listed.all("instanceId"))
    }
}

impl Answer {
    fn all(&self, element: &str) -> Vec<String> {
        let document = roxmltree::Document::parse(&self.text).unwrap_or_else(|error| panic!("{error}: {self:?}"));
        let found = document.descendants().filter(|node| node.has_tag_name(element));
        found.map(|node| node.text().unwrap_or_default().to_owned()).collect()
    }

    fn first(&self, element: &str) -> String {
        self.all(element).into_iter().next().unwrap_or_else(|| panic!("no {element} in {self:?}"))
    }

    #[track_caller]
    fn assert_error(&self, status: u16, code: &str, cause: &str) {
        assert!(self.status == status && self.first("Code") == code && self.text.contains(cause), "{self:?}");
    }
}
