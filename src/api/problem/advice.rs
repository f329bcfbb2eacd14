//! Each remedy, in terms of the REST API. It follows the error's detail after a semicolon.

use crate::error::Remedy;

pub fn advice(remedy: &Remedy) -> String {
    match remedy {
        Remedy::RepeatWithKey => "ask again only with the same Idempotency-Key".into(),
        Remedy::UseNewKey => "use a new Idempotency-Key for each request".into(),
        Remedy::ListOperations => {
            "see /v1/operations for its outcome, and ask again only with the same Idempotency-Key".into()
        }
        Remedy::ListClouds => "GET /v1/clouds lists them".into(),
        Remedy::ListFreezes => "GET /v1/freezes lists them".into(),
        Remedy::LiftFreeze(id) => format!("an admin lifts it with DELETE /v1/freezes/{id}"),
        Remedy::RegisterGroup => "an admin can also PUT its registration".into(),
        Remedy::CreateNodeClass => "PUT creates one".into(),
        Remedy::NameNodesOrForce => {
            r#"name them with `remove-nodes`, or set the target size with "force": true"#.into()
        }
        Remedy::ForceTarget => r#"set the target size with "force": true to accept that"#.into(),
        Remedy::ReplaceNode => r#"or remove the node with "decrement": false"#.into(),
        Remedy::DecreaseTarget => "a node that has no instance id is cancelled with `decrease-target`".into(),
    }
}

/// For a write whose outcome is unknown.
pub fn look_up(operation: &str) -> String {
    format!("GET /v1/operations/{operation} shows how it stands")
}
