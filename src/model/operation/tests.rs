//! Pins the JSON in which groups and operations are stored, so that renaming a field cannot strand
//! a database.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::model::node_group::{
    Group, Launch, LaunchDetails, Machine, NodeState, RecentWrites, ResourceLimits, ScalingMode, TargetUnit,
};

/// Examples of each stored type, with every field set and every variant named.
const STORED_FORMS: &str = include_str!("../../../tests/fixtures/stored_forms.json");

#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned>(name: &str) {
    let forms: Value = serde_json::from_str(STORED_FORMS).unwrap();
    let read: Vec<T> = serde_json::from_str(&forms[name].to_string()).unwrap();
    assert_eq!(json!(read), forms[name]);
}

#[test]
fn groups_and_templates_keep_their_stored_form() {
    assert_round_trip::<Group>("group");
    assert_round_trip::<NodeState>("node_state");
    assert_round_trip::<ScalingMode>("scaling_mode");
    assert_round_trip::<TargetUnit>("target_unit");
    assert_round_trip::<RecentWrites>("recent_writes");
    assert_round_trip::<Launch>("launch");
    assert_round_trip::<LaunchDetails>("launch_details");
    assert_round_trip::<Machine>("machine");
}

#[test]
fn operations_and_guards_keep_their_stored_form() {
    assert_round_trip::<Operation>("operation");
    assert_round_trip::<OperationKind>("operation_kind");
    assert_round_trip::<OperationState>("operation_state");
    assert_round_trip::<NodeOutcome>("node_outcome");
    assert_round_trip::<Tracking>("tracking");
    assert_round_trip::<Freeze>("freeze");
    assert_round_trip::<ResourceLimits>("resource_limits");
}

#[test]
fn the_state_column_is_spelt_as_in_json() {
    let forms: Value = serde_json::from_str(STORED_FORMS).unwrap();
    let states: Vec<OperationState> = serde_json::from_value(forms["operation_state"].clone()).unwrap();
    for state in states {
        assert_eq!(json!(state), state.as_str());
    }
}
