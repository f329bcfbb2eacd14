//! Counts how reads were answered.

use crate::flow::freshness::Source;
use crate::meter::Counter;
use crate::request_calls;

/// One count per [`Source`]. A read that fails counts as the miss or join that it was. The gateway's own
/// reads in the background do not count, since they say nothing of what clients get.
#[derive(Debug, Default)]
pub struct CacheCounters([Counter; 4]);

impl CacheCounters {
    pub fn record(&self, source: Source) {
        if request_calls::is_for_a_request() {
            self.0[source as usize].add(1);
        }
    }

    pub fn stats(&self, name: &'static str, entries: usize) -> CacheStats {
        let [hit, joined, miss, stale] = self.0.each_ref().map(Counter::get);
        CacheStats { name, hit, joined, miss, stale, entries }
    }
}

#[derive(Clone, Debug)]
pub struct CacheStats {
    pub name: &'static str,
    pub hit: u64,
    pub joined: u64,
    pub miss: u64,
    pub stale: u64,
    pub entries: usize,
}
