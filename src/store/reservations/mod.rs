//! The reservation ledger.
