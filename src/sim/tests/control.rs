use serde_json::{Value, json};

use super::Bench;

impl Bench {
    async fn control(&self, method: &str, path: &str, body: &str) -> (u16, Value) {
        let request = self.http.request(method.parse().unwrap(), format!("{}/_sim/{path}", self.sim.endpoint()));
        let reply = request.body(body.to_owned()).send().await.unwrap();
        (reply.status().as_u16(), reply.json().await.unwrap())
    }
}

#[tokio::test]
async fn faults_are_set_and_healed_and_only_cloud_calls_are_counted() {
    let bench = Bench::start().await;
    bench.control("POST", "faults", "\u{feff}{\"action\": \"*\", \"fault\": \"denied\"}\r\n").await;
    assert!(bench.describe("").await.contains("UnauthorizedOperation"));
    bench.control("DELETE", "faults", "").await;
    assert!(bench.describe("").await.contains("reservationSet"));
    let counts = json!({ "total": 2, "actions": { "DescribeInstances": 2 } });
    assert_eq!(bench.control("GET", "calls", "").await, (200, counts));
}

#[tokio::test]
async fn bad_requests_name_their_cause() {
    let bench = Bench::start().await;
    let cases = [
        ("POST", "groups", r#"{"provider": "azure"}"#, 400, "aws, tencent or oci"),
        ("POST", "groups", r#"{"provider": "aws", "size": 3}"#, 400, "`size`"),
        ("POST", "groups", r#"{"provider": "aws", "desired": 4000000000}"#, 400, "at most 100000"),
        ("PUT", "latency", r#"{"seconds": -1}"#, 400, "negative"),
        ("PATCH", "switches/ec2", r#"{"empty_pages": 3}"#, 400, "empty_pages"),
        ("POST", "oci-keys", r#"{"key_id": "a", "public_key_pem": "AAAA"}"#, 400, "RSA public key"),
        ("PATCH", "groups/absent", "", 404, "no such group"),
        ("DELETE", "instances/absent", "", 404, "no such instance"),
    ];
    for (method, path, body, status, cause) in cases {
        let (got, reply) = bench.control(method, path, body).await;
        assert!(got == status && reply["error"].as_str().unwrap().contains(cause), "{path} {body}: {got} {reply}");
    }
}
