//! Node classes.
