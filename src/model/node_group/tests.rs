//! The rules, without a cloud.
