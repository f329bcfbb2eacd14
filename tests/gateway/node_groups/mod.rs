//! node_groups
