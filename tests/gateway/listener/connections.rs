//! Probes are answered however many connections others hold, or an orchestrator would restart a healthy gateway.

use super::Wire;
use crate::harness::{Setup, TestApp};

async fn start(max_connections: usize) -> TestApp {
    Setup::new().await.setting(&format!("max_connections = {max_connections}")).aws("").start().await
}

async fn idle_connections(app: &TestApp, count: usize) -> Vec<Wire> {
    let mut idle = Vec::new();
    for _ in 0..count {
        idle.push(Wire::open(app).await);
    }
    idle
}

#[tokio::test]
async fn probes_are_answered_past_the_limit_and_nothing_else_is() {
    // 300 also fill the places that are kept for connections past the limit.
    for count in [55, 300] {
        let app = start(50).await;
        let _idle = idle_connections(&app, count).await;
        for path in ["/healthz", "/readyz", "/healthz?from=kubelet"] {
            let probe = app.get(path).await;
            assert_eq!((probe.status, probe.header("connection")), (200, "close"), "{path} after {count}");
        }
        let refused = app.get("instances").header("x-request-id", "mine").await;
        refused.problem(503, "overloaded");
        assert_eq!(refused.header("x-request-id"), "mine");
        assert_eq!(refused.json["request_id"], "mine");
        assert_eq!(app.sim.total_calls(), 0);
    }
}
