//! Reads the pages of one crawl. Each is parsed while the next is fetched, and one that fails is
//! asked for again from its token.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::source::{InstanceSource, too_many};
use crate::clock::Moment;
use crate::cloud::aws::ec2::Buffers;
use crate::cloud::{CloudError, Kind};
use crate::flow::budget::Priority;
use crate::flow::cache::Observed;
use crate::model::instance::{FilterSet, Instance, Positions, ReadBy};

/// After a page has used up its attempts. It doubles until a page is read.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
/// Of all the pauses of one crawl. By then the pages in hand are too old to be worth keeping.
const MAX_PAUSED: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct CrawlProgress {
    pub began: Moment,
    pub pages: usize,
    pub instances: usize,
    /// Why the next page has failed so far.
    pub error: Option<CloudError>,
}

pub async fn read_all(
    source: &InstanceSource,
    shown: &watch::Sender<Option<CrawlProgress>>,
) -> Result<Observed<Vec<Arc<Instance>>>, CloudError> {
    let clock = source.upstream().clock();
    let (everything, buffers) = (&FilterSet::default().including_managed(true), &Buffers::default());
    let fetch = |token: Option<String>| async move {
        let page = source.ec2.describe_instances(&[], everything, token.as_deref(), buffers).await?;
        let next_token = page.next_token.clone();
        Ok((page, next_token))
    };
    let mut pager = source.pager(Priority::Background.into());
    let (mut instances, mut positions) = (Vec::new(), Positions::default());
    let mut progress = CrawlProgress { began: clock.moment(), pages: 0, instances: 0, error: None };
    let (mut pause, mut paused) = (FIRST_PAUSE, Duration::ZERO);
    shown.send_replace(Some(progress.clone()));
    let mut fetched = pager.next_page(fetch).await;
    loop {
        let outcome = match fetched {
            Ok(None) => return Ok(Observed { value: instances, at: pager.began().0 }),
            Ok(Some(page)) => {
                let parse = async {
                    positions.merge(&mut instances, page.read(source.records().clone(), ReadBy::Crawl).await?);
                    progress = CrawlProgress {
                        pages: progress.pages + 1,
                        instances: instances.len(),
                        error: None,
                        ..progress
                    };
                    shown.send_replace(Some(progress.clone()));
                    if instances.len() > source.max_instances { Err(too_many(source.max_instances)) } else { Ok(()) }
                };
                let (parsed, next) = tokio::join!(parse, pager.next_page(fetch));
                parsed.map(|()| next).inspect(|_| pause = FIRST_PAUSE)
            }
            Err(error) => Err(error),
        };
        fetched = match outcome {
            Ok(next) => next,
            Err(error) if progress.pages == 0 || paused >= MAX_PAUSED => return Err(error),
            Err(error) if !may_pass(&error) || pager.is_endless(&error) => return Err(error),
            Err(error) => {
                tracing::warn!(page = progress.pages + 1, error = ?error.to_string(), "a page of the inventory will be asked for again");
                let resumed = clock.sleep(pause);
                paused += pause;
                pause *= 2;
                shown.send_replace(Some(CrawlProgress { error: Some(error), ..progress }));
                resumed.await;
                pager.go_back_to(progress.pages);
                pager.next_page(fetch).await
            }
        };
    }
}

pub fn may_pass(error: &CloudError) -> bool {
    error.is_transient() || matches!(error.kind, Kind::Timeout | Kind::Overloaded)
}
