//! A group's autoscaling options on the wire.

use std::time::Duration;

use prost::Message;

use crate::model::node_group::ScalingOptions;

/// Every field is encoded if present, even as zero, so that it replaces the default before it.
#[derive(Message)]
struct Overrides {
    #[prost(double, optional, tag = 1)]
    utilization_threshold: Option<f64>,
    #[prost(double, optional, tag = 2)]
    gpu_utilization_threshold: Option<f64>,
    #[prost(message, optional, tag = 3)]
    old_unneeded_time: Option<OldDuration>,
    #[prost(message, optional, tag = 4)]
    old_unready_time: Option<OldDuration>,
    #[prost(message, optional, tag = 5)]
    old_max_provision_time: Option<OldDuration>,
    #[prost(bool, optional, tag = 7)]
    ignore_daemon_sets: Option<bool>,
    #[prost(message, optional, tag = 8)]
    unneeded_time: Option<NewDuration>,
    #[prost(message, optional, tag = 9)]
    unready_time: Option<NewDuration>,
    #[prost(message, optional, tag = 10)]
    max_provision_time: Option<NewDuration>,
}

/// Kubernetes' own, up to 1.34.
#[derive(Message)]
struct OldDuration {
    #[prost(int64, required, tag = 1)]
    nanos: i64,
}

/// `google.protobuf.Duration`, from 1.34.2 on.
#[derive(Message)]
struct NewDuration {
    #[prost(int64, required, tag = 1)]
    seconds: i64,
    #[prost(int32, required, tag = 2)]
    nanos: i32,
}

/// None if the group sets nothing. The autoscaler does not merge, so the reply must be whole.
///
/// In protobuf a later field replaces an earlier one. Appending to the encoded defaults therefore
/// keeps even the options of a release that is newer than this code.
pub fn with_overrides(mut defaults: Vec<u8>, options: &ScalingOptions) -> Option<Vec<u8>> {
    if options.is_empty() {
        return None;
    }
    // No option is longer than a year, so these fit.
    let old = |time: Duration| OldDuration { nanos: time.as_nanos() as i64 };
    let new = |time: Duration| NewDuration { seconds: time.as_secs() as i64, nanos: time.subsec_nanos() as i32 };
    let overrides = Overrides {
        utilization_threshold: options.utilization_threshold,
        gpu_utilization_threshold: options.gpu_utilization_threshold,
        old_unneeded_time: options.unneeded_time.map(old),
        old_unready_time: options.unready_time.map(old),
        old_max_provision_time: options.max_provision_time.map(old),
        ignore_daemon_sets: options.ignore_daemon_sets,
        unneeded_time: options.unneeded_time.map(new),
        unready_time: options.unready_time.map(new),
        max_provision_time: options.max_provision_time.map(new),
    };
    defaults.extend(overrides.encode_to_vec());
    Some(defaults)
}
