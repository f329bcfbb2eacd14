//! Resolves image terms for one cloud. Each parameter and listing is cached by itself, so selectors that overlap share
//! their calls, and if any of them fails the whole resolution does: part of an answer would pick the wrong winners.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{try_join, try_join_all};

use super::Shared;
use crate::clock::Clock;
use crate::cloud::aws::Sdk;
use crate::cloud::aws::images::{ImageClient, Parameter};
use crate::cloud::{CloudError, Connection};
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::budget::Priority;
use crate::flow::cache::{Cache, CacheStats, Cacheable, Freshness, Observed, Policy, Provenance, Served};
use crate::model::image::{Choice, Entrant, Image, ImageId, ImageQuery, ImageSelector, Variant, choose};

const LISTING_TTL: Duration = Duration::from_secs(60);
const PARAMETER_TTL: Duration = Duration::from_secs(300);
/// That one selector may match.
const MAX_IMAGES: usize = 5000;
const CACHED_IMAGES: u64 = 200_000;
const CACHED_PARAMETERS: u64 = 10_000;
/// What a query's key weighs in the cache, counted in images.
const KEY_WEIGHT: u64 = 10;

pub struct Resolution {
    pub choice: Choice,
    /// Ids and parameters that led to no image.
    pub skipped: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub freshness: Freshness,
    pub priority: Priority,
    /// Whether a cached "nothing there" will do.
    pub reuses_empty: bool,
}

/// `None` if there are more than [`MAX_IMAGES`], which is worth remembering too.
#[derive(Clone)]
struct Matches(Option<Arc<[Image]>>);

impl Matches {
    fn images(&self) -> &[Image] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl Cacheable for Matches {
    fn weight(&self) -> u64 {
        KEY_WEIGHT + self.images().len() as u64
    }
}

#[derive(Clone)]
struct Pointer {
    value: Parameter,
    /// AWS does not publish every variant of every release, so a gap there is lasting. A user's is soon filled.
    public: bool,
}

impl Cacheable for Pointer {
    fn is_absent(&self) -> bool {
        self.value == Parameter::Missing && !self.public
    }
}

impl Pointer {
    fn image(&self) -> Option<&ImageId> {
        match &self.value {
            Parameter::Image(id) => Some(id),
            Parameter::NotAnImageId | Parameter::Missing => None,
        }
    }
}

pub struct Images {
    clock: Clock,
    client: Arc<ImageClient>,
    listings: Arc<Cache<ImageQuery, Matches, CloudError>>,
    parameters: Arc<Cache<String, Pointer, CloudError>>,
}

impl Images {
    pub fn start(shared: &Shared, connection: &Connection, sdk: &Sdk) -> Arc<Self> {
        let (cache, timeout) = (connection.settings.cache, connection.settings.timeout);
        let (absent_ttl, stale_if_error) = (cache.not_found_ttl, cache.stale_if_error);
        let policy = |ttl, capacity| Policy { ttl, absent_ttl, stale_if_error, timeout, capacity };
        Arc::new(Self {
            clock: shared.clock.clone(),
            client: Arc::new(ImageClient::new(connection, sdk)),
            listings: Cache::new("images", policy(LISTING_TTL, CACHED_IMAGES), shared.clock.clone()),
            parameters: Cache::new("ssm-parameters", policy(PARAMETER_TTL, CACHED_PARAMETERS), shared.clock.clone()),
        })
    }

    pub async fn resolve(&self, selector: &ImageSelector, reader: Reader) -> Result<Served<Resolution>, Error> {
        let Reader { freshness, priority } = reader;
        self.resolve_with(selector, Reading { freshness, priority, reuses_empty: true }).await
    }

    pub async fn resolve_with(&self, selector: &ImageSelector, reading: Reading) -> Result<Served<Resolution>, Error> {
        let by_id = async {
            let pointers = try_join_all(selector.parameters.keys().map(|name| self.parameter(name, reading))).await?;
            let pointed_to = pointers.iter().filter_map(|pointer| pointer.value.image());
            let ids: BTreeSet<_> = selector.pins.iter().chain(pointed_to).cloned().collect();
            let pool = if ids.is_empty() { None } else { Some(self.listing(&ImageQuery::Ids(ids), reading).await?) };
            Ok((pointers, pool))
        };
        let searches = try_join_all(selector.searches.iter().map(|query| self.listing(query, reading)));
        let ((pointers, pool), searches) = try_join(by_id, searches).await?;

        let searched = || searches.iter().flat_map(|search| search.value.images());
        let distinct = searched().map(|image| &image.id).collect::<BTreeSet<_>>().len();
        if distinct > MAX_IMAGES || searches.iter().any(|search| search.value.0.is_none()) {
            let detail = format!("the terms match more than {MAX_IMAGES} images; narrow `name`, `owner` or `tags`");
            return Err(Error::new(Code::TooLarge, detail));
        }
        let pooled = pool.as_ref().map(|pool| pool.value.images()).unwrap_or_default();
        let (mut entrants, skipped) = entrants_by_id(selector, &pointers, pooled);
        entrants.extend(searched().map(|image| Entrant { image, variant: Variant::Unspecified, pinned: false }));

        let listings = pool.iter().chain(&searches).map(|listing| listing.provenance);
        let provenance = listings.chain(pointers.iter().map(|pointer| pointer.provenance)).reduce(Provenance::and);
        let provenance = provenance.ok_or_else(|| Error::internal("a selector asks for nothing"))?;
        Ok(Served { value: Resolution { choice: choose(entrants, self.clock.now()), skipped }, provenance })
    }

    /// With an image's id, whatever names or lists that image.
    pub fn invalidate(&self, id: Option<&str>) -> Result<(), Error> {
        let Some(id) = id else {
            self.listings.invalidate_all();
            self.parameters.invalidate_all();
            return Ok(());
        };
        let id = ImageId::parse(id).map_err(Error::invalid)?;
        invalidate_where(&self.parameters, |_, pointer| pointer.image() == Some(&id));
        invalidate_where(&self.listings, |query, matches| match query {
            ImageQuery::Ids(ids) => ids.contains(&id),
            ImageQuery::Matching { .. } => matches.images().iter().any(|image| image.id == id),
        });
        Ok(())
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        vec![self.listings.stats(), self.parameters.stats()]
    }

    async fn listing(&self, query: &ImageQuery, reading: Reading) -> Result<Served<Matches>, Error> {
        let is_empty = |entry: Observed<Matches>| entry.value.0.is_some_and(|images| images.is_empty());
        let freshness = reading.freshness_given(self.listings.peek(query).is_some_and(is_empty));
        let (client, loaded) = (self.client.clone(), query.clone());
        let load = move |_| async move {
            let listing = client.describe(&loaded, MAX_IMAGES, reading.priority).await?;
            Ok(Observed { value: Matches(listing.items.map(Arc::from)), at: listing.began.0 })
        };
        Ok(self.listings.get(query, freshness, load).await?)
    }

    async fn parameter(&self, name: &String, reading: Reading) -> Result<Served<Pointer>, Error> {
        let is_empty = |entry: Observed<Pointer>| entry.value.image().is_none();
        let freshness = reading.freshness_given(self.parameters.peek(name).is_some_and(is_empty));
        let (client, loaded) = (self.client.clone(), name.clone());
        let load = move |at| async move {
            let value = client.parameter(&loaded, reading.priority).await?;
            Ok(Observed { value: Pointer { value, public: loaded.starts_with("/aws/") }, at })
        };
        Ok(self.parameters.get(name, freshness, load).await?)
    }
}

impl Reading {
    fn freshness_given(self, cached_is_empty: bool) -> Freshness {
        if cached_is_empty && !self.reuses_empty { Freshness::NO_CACHE } else { self.freshness }
    }
}

/// The images that pins and parameters lead to, and a note for each that leads to none. `pointers` are in the order
/// of the selector's parameters.
fn entrants_by_id<'a>(
    selector: &ImageSelector,
    pointers: &[Served<Pointer>],
    pooled: &'a [Image],
) -> (Vec<Entrant<'a>>, Vec<String>) {
    let find = |id: &ImageId| pooled.iter().find(|image| image.id == *id);
    let (mut entrants, mut skipped) = (Vec::new(), Vec::new());
    for id in &selector.pins {
        match find(id) {
            Some(image) => entrants.push(Entrant { image, variant: Variant::Unspecified, pinned: true }),
            None => skipped.push(format!("image {id} does not exist, or is not available to this account")),
        }
    }
    for ((name, variants), pointer) in selector.parameters.iter().zip(pointers) {
        // A value that only looks like an image id may be a secret, so no note quotes one.
        let image = match &pointer.value.value {
            Parameter::Image(id) => find(id).ok_or("names no image that is available to this account"),
            Parameter::NotAnImageId => Err("does not hold an image id"),
            Parameter::Missing => Err("does not exist"),
        };
        match image {
            Ok(image) => entrants.extend(variants.iter().map(|&variant| Entrant { image, variant, pinned: false })),
            Err(why) => skipped.push(format!("SSM parameter {name} {why}")),
        }
    }
    (entrants, skipped)
}

fn invalidate_where<K, V>(cache: &Cache<K, V, CloudError>, concerns: impl Fn(&K, &V) -> bool)
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Cacheable,
{
    let keys: Vec<_> = cache.entries().filter(|(key, entry)| concerns(key, &entry.value)).map(|(key, _)| key).collect();
    keys.iter().for_each(|key| cache.invalidate(key));
}
