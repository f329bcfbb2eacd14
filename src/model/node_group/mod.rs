//! node_group
