//! Resolves image terms for one cloud. Each parameter and listing is cached by itself, so selectors
//! that overlap share their calls, and if any of them fails the whole resolution does: part of an
//! answer would pick the wrong winners.

mod selection;

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{try_join, try_join_all};
use parking_lot::Mutex;

use self::selection::Selection;
use super::Shared;
use crate::clock::{Clock, Moment};
use crate::cloud::aws::Sdk;
use crate::cloud::aws::images::{ImageClient, Parameter};
use crate::cloud::{CloudError, Connection};
use crate::error::{Code, Error};
use crate::flow::Reader;
use crate::flow::cache::{
    Cache, CacheStats, Cacheable, Freshness, Observed, Policy, Provenance, Served, WaitLimits, or_stale,
};
use crate::model::image::{Choice, Image, ImageId, ImageQuery, ImageSelector, TermProblem, choose};

const LISTING_TTL: Duration = Duration::from_secs(60);
const PARAMETER_TTL: Duration = Duration::from_secs(300);
/// The most that one selector may match.
const MAX_IMAGES: usize = 5000;
const CACHED_IMAGES: u64 = 200_000;
const CACHED_PARAMETERS: u64 = 10_000;
/// What a query's key weighs in the cache, counted in images.
const KEY_WEIGHT: u64 = 10;

pub struct Resolution {
    pub choice: Choice,
    /// Ids and parameters that led to no image.
    pub skipped: Vec<String>,
    /// Never empty when there is no winner.
    pub term_problems: Vec<TermProblem>,
}

/// What to do with a cached result that has no image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EmptyResults {
    Reuse,
    /// Ask the cloud again, since an image may have been published meanwhile.
    Recheck,
}

impl EmptyResults {
    fn freshness(self, reader: Reader, cached_is_empty: bool) -> Freshness {
        if cached_is_empty && self == Self::Recheck { Freshness::NO_CACHE } else { reader.freshness }
    }
}

/// `None` if there are more than [`MAX_IMAGES`], which is worth remembering too.
#[derive(Clone)]
struct Matches(Option<Arc<[Image]>>);

impl Matches {
    fn is_too_many(&self) -> bool {
        self.0.is_none()
    }

    fn images(&self) -> &[Image] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl Cacheable for Matches {
    fn weight(&self) -> u64 {
        KEY_WEIGHT + self.images().len() as u64
    }
}

/// An SSM parameter that should hold an image id.
#[derive(Clone)]
struct SsmImageRef {
    value: Parameter,
    /// AWS does not publish every variant of every release, so a missing public parameter is cached
    /// as long as any. A user's own may be created at any moment.
    public: bool,
}

impl Cacheable for SsmImageRef {
    fn is_absent(&self) -> bool {
        self.value == Parameter::Missing && !self.public
    }
}

impl SsmImageRef {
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
    parameters: Arc<Cache<String, SsmImageRef, CloudError>>,
    /// Listings from before this time are outdated.
    changed_at: Mutex<Option<Moment>>,
}

impl Images {
    pub fn start(shared: &Shared, connection: &Connection, sdk: &Sdk) -> Arc<Self> {
        let policy = |ttl, capacity| Policy { ttl, ..connection.cache_policy(capacity) };
        Arc::new(Self {
            clock: shared.clock.clone(),
            client: Arc::new(ImageClient::new(connection, sdk)),
            listings: Cache::new("images", policy(LISTING_TTL, CACHED_IMAGES), shared.clock.clone()),
            parameters: Cache::new("ssm-parameters", policy(PARAMETER_TTL, CACHED_PARAMETERS), shared.clock.clone()),
            changed_at: Mutex::default(),
        })
    }

    pub async fn resolve(&self, selector: &ImageSelector, reader: Reader) -> Result<Served<Resolution>, Error> {
        self.resolve_with(selector, reader, EmptyResults::Reuse).await
    }

    pub async fn resolve_with(
        &self,
        selector: &ImageSelector,
        reader: Reader,
        empty: EmptyResults,
    ) -> Result<Served<Resolution>, Error> {
        let named = async {
            let refs = try_join_all(selector.parameters.keys().map(|name| self.parameter(name, reader, empty))).await?;
            let referenced = refs.iter().filter_map(|image_ref| image_ref.value.image());
            let ids: BTreeSet<_> = selector.pins.iter().chain(referenced).cloned().collect();
            if ids.is_empty() {
                return Ok((refs, None));
            }
            Ok((refs, Some(self.listing(&ImageQuery::Ids(ids), reader, empty).await?)))
        };
        let searches = try_join_all(selector.searches.iter().map(|query| self.listing(query, reader, empty)));
        let ((refs, by_id), searches) = try_join(named, searches).await?;

        let searched = || searches.iter().flat_map(|search| search.value.images());
        let distinct = searched().map(|image| &image.id).collect::<BTreeSet<_>>().len();
        if distinct > MAX_IMAGES || searches.iter().any(|search| search.value.is_too_many()) {
            let detail = format!("the terms match more than {MAX_IMAGES} images; narrow `name`, `owner` or `tags`");
            return Err(Error::new(Code::TooLarge, detail));
        }
        let images = by_id.as_ref().map(|listing| listing.value.images()).unwrap_or_default();
        let values: Vec<_> = refs.iter().map(|image_ref| &image_ref.value.value).collect();
        let mut selection = Selection::by_id(selector, &values, images);
        for (query, search) in selector.searches.iter().zip(&searches) {
            selection.add_search(query, search.value.images());
        }
        let Selection { images, skipped, term_problems } = selection;

        let listings = by_id.iter().chain(&searches).map(|listing| listing.provenance);
        let provenance = listings.chain(refs.iter().map(|image_ref| image_ref.provenance)).reduce(Provenance::and);
        let provenance = provenance.ok_or_else(|| Error::internal("a selector asks for nothing"))?;
        Ok(Served {
            value: Resolution { choice: choose(images, self.clock.now()), skipped, term_problems },
            provenance,
        })
    }

    /// Returns how many entries it dropped. With an image's id, those are only what names or lists that image.
    pub fn invalidate(&self, id: Option<&str>) -> Result<usize, Error> {
        let Some(id) = id else { return Ok(self.listings.invalidate_all() + self.parameters.invalidate_all()) };
        let id = ImageId::parse(id).map_err(Error::invalid)?;
        let parameters = invalidate_where(&self.parameters, |_, image_ref| image_ref.image() == Some(&id));
        let listings = invalidate_where(&self.listings, |query, matches| match query {
            ImageQuery::Ids(ids) => ids.contains(&id),
            ImageQuery::Matching { .. } => matches.images().iter().any(|image| image.id == id),
        });
        Ok(parameters + listings)
    }

    /// Whether a cached listing names this image, or is a search that it could enter.
    pub fn may_answer_with(&self, id: &ImageId) -> bool {
        self.listings.entries().any(|(query, _)| match query {
            ImageQuery::Ids(ids) => ids.contains(id),
            ImageQuery::Matching { .. } => true,
        })
    }

    /// Has each listing read again when it is next asked for. It stays, to stand in if that fails.
    pub fn mark_changed(&self) {
        *self.changed_at.lock() = Some(self.clock.moment());
    }

    pub fn cache_stats(&self) -> Vec<CacheStats> {
        vec![self.listings.stats(), self.parameters.stats()]
    }

    async fn listing(&self, query: &ImageQuery, reader: Reader, empty: EmptyResults) -> Result<Served<Matches>, Error> {
        let is_empty = |entry: Observed<Matches>| entry.value.0.is_some_and(|images| images.is_empty());
        let freshness = empty.freshness(reader, self.listings.peek(query).is_some_and(is_empty));
        let client = self.client.clone();
        let wanted = query.clone();
        let load = move |_| async move {
            let listing = client.describe(&wanted, MAX_IMAGES, reader.priority).await?;
            Ok(Observed { value: Matches(listing.items.map(Arc::from)), at: listing.began.0 })
        };
        let changed_at = *self.changed_at.lock();
        let read = self.listings.get(query, freshness.not_before(changed_at), load);
        let before_change = changed_at.and_then(|_| self.listings.stale(query, freshness.into()));
        let stale = || before_change.clone().map(Served::into_stale);
        Ok(or_stale(read, WaitLimits::from_now(), stale).await?)
    }

    async fn parameter(
        &self,
        name: &String,
        reader: Reader,
        empty: EmptyResults,
    ) -> Result<Served<SsmImageRef>, Error> {
        let is_empty = |entry: Observed<SsmImageRef>| entry.value.image().is_none();
        let freshness = empty.freshness(reader, self.parameters.peek(name).is_some_and(is_empty));
        let client = self.client.clone();
        let wanted = name.clone();
        let load = move |at| async move {
            let value = client.parameter(&wanted, reader.priority).await?;
            Ok(Observed { value: SsmImageRef { value, public: wanted.starts_with("/aws/") }, at })
        };
        Ok(self.parameters.get(name, freshness, load).await?)
    }
}

fn invalidate_where<K, V>(cache: &Cache<K, V, CloudError>, concerns: impl Fn(&K, &V) -> bool) -> usize
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Cacheable,
{
    let keys: Vec<_> = cache.entries().filter(|(key, entry)| concerns(key, &entry.value)).map(|(key, _)| key).collect();
    keys.iter().map(|key| cache.invalidate(key)).sum()
}
