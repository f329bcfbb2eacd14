//! Lets a write depend on doing what its dry run showed.

use crate::model::node_group::Plan;

/// The size that a write starts from does not settle what it does: a node may have been replaced meanwhile.
#[derive(Clone, Debug)]
pub struct Preview {
    pub target_size: u32,
    /// The named nodes that needed no call.
    pub already_leaving: Vec<String>,
}

impl Preview {
    /// How `plan` departs from it, in words.
    pub fn difference(&self, plan: &Plan) -> Option<String> {
        if let Some(node) = plan.already_leaving.iter().find(|node| !self.already_leaving.contains(node)) {
            return Some(format!("node {node} is already leaving"));
        }
        if let Some(node) = self.already_leaving.iter().find(|node| !plan.already_leaving.contains(node)) {
            return Some(format!("node {node} is no longer leaving"));
        }
        (plan.to != self.target_size).then(|| format!("the target size would be {}, not {}", plan.to, self.target_size))
    }
}
