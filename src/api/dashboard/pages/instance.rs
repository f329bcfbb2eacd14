//! One instance with its timeline. It may call the cloud, so it never updates by itself.

use askama::Template;
use chrono::{DateTime, Utc};

use super::history::{self, Section};
use crate::api::dashboard::advice::explain;
use crate::api::dashboard::request::ReadPage;
use crate::api::dashboard::response::{PageResult, render, render_error};
use crate::api::dashboard::view::{Cell, Frame, Notice, Properties, Tone, words};
use crate::error::{Code, Error};
use crate::flow::cache::{Freshness, Provenance, Source};
use crate::model::instance::{Details, FilterSet};
use crate::service::instances::parse_id;

#[derive(Template)]
#[template(path = "instance.html")]
struct InstancePage {
    frame: Frame,
    notice: Option<Notice>,
    /// How old they are, and the details.
    details: Option<(String, Properties)>,
    timeline: Section,
}

/// The timeline is shown also when the instance is gone, or the cloud is down.
pub async fn show(request: ReadPage) -> PageResult {
    let cloud = request.hold_cloud(request.param("cloud")).await?;
    let id = parse_id(request.param("id"))?;
    let found = cloud.aws()?.instances.lookup(id, &FilterSet::default(), request.reader_with(Freshness::ANY)).await;
    let timeline = history::timeline(&request, &cloud, id).await;
    let mut page = InstancePage { frame: Frame::fixed(&request, id.as_str()), notice: None, details: None, timeline };
    let error = match found.map(|served| (served.value.found(), served.provenance)) {
        Ok((Some(instance), provenance)) => {
            page.notice = (provenance.source == Source::Stale).then(|| stale_notice(cloud.name()));
            let details = instance.details();
            let mut all = headline(cloud.name(), &details, request.now());
            all.0.extend(properties(&details).0);
            page.details = Some((read_ago(provenance), all));
            return render(&page);
        }
        Ok((None, _)) if page.timeline.has_rows => {
            page.notice = Some(Notice::new(Tone::Info, format!("{} no longer has this instance.", cloud.name())));
            return render(&page);
        }
        Ok((None, _)) => Error::new(Code::NotFound, format!("{} has no instance {id}", cloud.name())),
        Err(error) => error,
    };
    page.notice = Some(Notice::new(Tone::Bad, explain(&error)));
    render_error(&page, &error)
}

pub fn stale_notice(cloud: &str) -> Notice {
    Notice::new(Tone::Warn, format!("{cloud} does not answer, so this is a stale result."))
}

pub fn read_ago(provenance: Provenance) -> String {
    format!("Read from the cloud {} ago", words::age(provenance.age))
}

pub fn state_badge(state: &str) -> Cell {
    let tone = match state {
        "running" => Tone::Good,
        "pending" => Tone::Info,
        "stopping" | "shutting-down" => Tone::Warn,
        _ => Tone::Plain,
    };
    Cell::badge(state, tone)
}

/// What a search shows in its row.
fn headline(cloud: &str, instance: &Details, now: DateTime<Utc>) -> Properties {
    Properties(vec![
        ("State", state_badge(&instance.state)),
        ("Cloud", Cell::text(cloud)),
        (
            "Type",
            Cell::optional(instance.instance_type.as_ref()).note(instance.lifecycle.as_deref().unwrap_or_default()),
        ),
        ("Zone", Cell::optional(instance.zone.as_ref())),
        ("Launched", Cell::time(instance.launch_time, now)),
        ("Public address", Cell::optional(instance.public_ip.as_ref())),
    ])
}

pub fn properties(instance: &Details) -> Properties {
    let optional = |text: &Option<String>| Cell::optional(text.as_ref());
    let groups = instance.security_groups.iter().filter_map(|group| group.name.clone().or(group.id.clone()));
    let addresses =
        instance.network_interfaces.iter().flat_map(|card| card.private_ips.iter().chain(&card.ipv6_addresses));
    Properties(vec![
        ("Image", optional(&instance.image_id)),
        ("Architecture", optional(&instance.architecture)),
        ("VPC", optional(&instance.vpc_id)),
        ("Subnet", optional(&instance.subnet_id)),
        ("Private name", optional(&instance.private_dns_name)),
        ("Public name", optional(&instance.public_dns_name)),
        ("Owner", optional(&instance.owner_id)),
        ("Instance profile", optional(&instance.instance_profile)),
        ("Capacity reservation", optional(&instance.capacity_reservation_id)),
        ("Reason for its state", optional(&instance.state_reason.as_ref().and_then(|reason| reason.message.clone()))),
        ("Addresses", Cell::chips(addresses.cloned())),
        ("Security groups", Cell::chips(groups)),
        ("Volumes", Cell::chips(instance.block_devices.iter().filter_map(|device| device.volume_id.clone()))),
        ("Tags", Cell::chips(instance.tags.iter().map(|(key, value)| format!("{key}={value}")))),
    ])
}
