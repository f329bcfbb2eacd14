//! Reads a stored inventory back: all of it, or none.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use crate::config::CloudSettings;
use crate::flow::retry::{Attempts, Pause};
use crate::model::instance::xml::{Dictionary, PackedXml};
use crate::model::instance::{Instance, Records};
use crate::store::{Store, StoreError};

const PAGE_ROWS: u32 = 1000;
/// For one read. Their pauses add up to 15 seconds.
const MAX_ATTEMPTS: u32 = 11;
const MAX_THREADS: usize = 4;

/// Each id, with its frame.
type Rows = Vec<(String, Vec<u8>)>;

pub async fn load(
    store: &Store,
    settings: &CloudSettings,
    records: &Arc<Records>,
) -> anyhow::Result<Vec<Arc<Instance>>> {
    let cloud = &settings.name;
    let dictionaries: Arc<[_]> = patiently(|| store.inventory_dictionaries(cloud)).await?.into();
    let pages = stream::try_unfold(String::new(), |after| page_after(store, cloud, after));
    let parse = |rows: Rows| {
        let (records, dictionaries) = (records.clone(), dictionaries.clone());
        let parsing = tokio::task::spawn_blocking(move || parse(rows, &records, &dictionaries));
        async { parsing.await? }
    };
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    let mut pages = pages.map_ok(parse).try_buffered(threads + 1).boxed();
    let mut instances = Vec::new();
    let mut uses: HashMap<u32, usize> = HashMap::new();
    while let Some(page) = pages.try_next().await? {
        for dictionary in page.iter().filter_map(|record| record.xml.dictionary.as_ref()) {
            *uses.entry(dictionary.id).or_default() += 1;
        }
        instances.extend(page);
        ensure!(instances.len() as u64 <= settings.cache.max_instances, "it is larger than `cache.max_instances`");
    }

    for dictionary in dictionaries.iter() {
        if !uses.contains_key(&dictionary.id) {
            // If this fails, the next start tries again.
            let _ = store.delete_inventory_dictionary(cloud, dictionary.id).await;
        }
    }
    let used = dictionaries.iter().filter(|dictionary| uses.contains_key(&dictionary.id));
    if let Some(most_used) = used.max_by_key(|dictionary| uses[&dictionary.id]) {
        records.packer.resume(most_used.clone(), instances.len());
    }
    Ok(instances)
}

/// With the id that the next page follows.
async fn page_after(store: &Store, cloud: &str, after: String) -> anyhow::Result<Option<(Rows, String)>> {
    let rows = patiently(|| store.inventory_page(cloud, &after, PAGE_ROWS)).await?;
    Ok(rows.last().map(|(id, _)| id.clone()).map(|last| (rows, last)))
}

/// Giving up costs the inventory and a part of the history, so one lost connection is not enough.
async fn patiently<T, Read>(read: impl Fn() -> Read) -> Result<T, StoreError>
where
    Read: Future<Output = Result<T, StoreError>>,
{
    let mut attempts = Attempts::new(MAX_ATTEMPTS);
    loop {
        match read().await {
            Err(error) => attempts.retry(Pause::Backoff).ok_or(error)?.await,
            read => return read,
        }
    }
}

fn parse(rows: Rows, records: &Records, dictionaries: &[Arc<Dictionary>]) -> anyhow::Result<Vec<Arc<Instance>>> {
    let record = |(id, frame): (String, Vec<u8>)| {
        let record = records.restore(PackedXml::from_frame(frame.into(), dictionaries));
        let record = record.with_context(|| format!("the row of {id:?} is damaged"))?;
        ensure!(record.id.as_str() == id, "the row of {id:?} holds {}", record.id);
        Ok(record)
    };
    rows.into_iter().map(record).collect()
}
