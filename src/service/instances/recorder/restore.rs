//! Reads a stored inventory back: all of it, or none.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::config::CloudSettings;
use crate::flow::retry::{Attempts, Pause};
use crate::model::instance::xml::{Dictionary, PackedXml};
use crate::model::instance::{Instance, Records, Vocabulary, loading_threads};
use crate::store::{Store, StoreError};

const PAGE_ROWS: u32 = 1000;
/// For one read. Their pauses add up to 15 seconds.
const MAX_ATTEMPTS: u32 = 11;

/// Each id, with its frame.
type Rows = Vec<(String, Vec<u8>)>;

pub async fn load(
    store: &Store,
    settings: &CloudSettings,
    records: &Arc<Records>,
) -> anyhow::Result<Vec<Arc<Instance>>> {
    let cloud = &settings.name;
    let dictionaries = patiently(|| store.inventory_dictionaries(cloud)).await?;
    let pages = stream::try_unfold(String::new(), |after| page_after(store, cloud, after));
    let parser =
        Arc::new(Parser { records: records.clone(), dictionaries: dictionaries.clone(), idle: Mutex::default() });
    let parse = |rows: Rows| {
        let parser = parser.clone();
        let parsing = tokio::task::spawn_blocking(move || parser.parse(rows));
        async { parsing.await? }
    };
    let mut pages = pages.map_ok(parse).try_buffered(loading_threads() + 1).boxed();
    let mut instances = Vec::new();
    let mut uses: HashMap<u32, usize> = HashMap::new();
    while let Some(page) = pages.try_next().await? {
        for dictionary in page.iter().filter_map(|record| record.xml.dictionary.as_ref()) {
            *uses.entry(dictionary.id).or_default() += 1;
        }
        instances.extend(page);
        ensure!(instances.len() as u64 <= settings.cache.max_instances, "it is larger than `cache.max_instances`");
    }

    for dictionary in &dictionaries {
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

struct Parser {
    records: Arc<Records>,
    dictionaries: Vec<Arc<Dictionary>>,
    /// As many as pages were parsed at once.
    idle: Mutex<Vec<Vocabulary>>,
}

impl Parser {
    fn parse(&self, rows: Rows) -> anyhow::Result<Vec<Arc<Instance>>> {
        let mut vocabulary = self.idle.lock().pop().unwrap_or_default();
        let record = |(id, frame): (String, Vec<u8>)| {
            let record = self.records.restore(PackedXml::from_frame(frame.into(), &self.dictionaries), &mut vocabulary);
            let record = record.with_context(|| format!("the row of {id:?} is damaged"))?;
            ensure!(record.id.as_str() == id, "the row of {id:?} holds {}", record.id);
            Ok(record)
        };
        let page = rows.into_iter().map(record).collect();
        self.idle.lock().push(vocabulary);
        page
    }
}
