//! Ticks outlast the pager, the filter, a refusal and a cancelled preview.

use fleetgate::sim::{GroupSpec, Provider};

use super::browsing::{attribute, message};
use super::{Form, between, page, rows};
use crate::node_groups::fixture;

const PREVIEW: &str = "Preview removal of ticked nodes";

/// The same form, as the filter and the pager send it.
fn without_preview(html: &str) -> Form {
    let form = Form::with_button(html, PREVIEW);
    Form { action: attribute(between(html, "id=\"removal\"", ">").next().unwrap(), "action").unwrap(), ..form }
}

fn ticked(html: &str) -> Vec<String> {
    let fields = Form::with_button(html, PREVIEW).fields.into_iter();
    let mut nodes: Vec<_> = fields.filter(|(name, _)| name == "node").map(|(_, node)| node).collect();
    nodes.sort();
    nodes
}

#[tokio::test]
async fn nodes_that_were_ticked_on_several_pages_are_removed_together() {
    let (app, group) = fixture::one(Provider::Aws, GroupSpec::sized(55).bounds(53, 60)).await;
    let first = page(&app, &format!("/node-group?cloud=aws&id={}", group.id)).await;
    let mut chosen = rows(&first)[..2].to_vec();
    let second = without_preview(&first).with("node", &chosen[0]).with("page", "2").submit(&app).await;
    assert_eq!(rows(&second).len(), 5);
    chosen.push(rows(&second)[0].clone());
    let filtered = without_preview(&second).with("node", &chosen[2]).with("q", &chosen[1]).submit(&app).await;
    assert_eq!(rows(&filtered), chosen[1..2]);
    assert_eq!(group.reads(), 0);

    let refused = Form::with_button(&filtered, PREVIEW).with("node", &chosen[1]).submit(&app).await;
    assert!(message(&refused).contains("minimum"));
    chosen.sort();
    assert_eq!(ticked(&refused), chosen);

    let mut fewer = Form::with_button(&refused, PREVIEW);
    let spared = chosen.pop().unwrap();
    fewer.fields.retain(|(_, value)| *value != spared);
    let preview = fewer.submit(&app).await;
    let cancel = attribute(between(&preview, ">Confirm<", ">Go back<").next().unwrap(), "href").unwrap();
    assert_eq!(ticked(&page(&app, &cancel).await), chosen);

    let removed = Form::with_button(&preview, "Confirm").submit(&app).await;
    assert!(ticked(&removed).is_empty());
    let left = group.members();
    assert!(left.len() == 53 && chosen.iter().all(|node| !left.contains(node)));
}
