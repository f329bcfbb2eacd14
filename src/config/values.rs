//! Readers for single values. Rejecting a value here, not later, gives the error its line.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Context;
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::ec2::AllowedReads;
use crate::text::quoted;

const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

struct DurationText;

impl Visitor<'_> for DurationText {
    type Value = Duration;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a length of time in quotes, with its unit, such as \"30s\" or \"100ms\"")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Duration, E> {
        match humantime::parse_duration(text.trim()) {
            Ok(duration) if duration <= MAX_DURATION => Ok(duration),
            Ok(_) => Err(E::custom(format!("{} is longer than a year", quoted(text)))),
            Err(_) => {
                Err(E::custom(format!("{} is not a length of time; write it like \"30s\" or \"100ms\"", quoted(text))))
            }
        }
    }
}

pub fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    input.deserialize_str(DurationText)
}

pub fn some_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    duration(input).map(Some)
}

pub fn text<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    match String::deserialize(input)?.trim() {
        "" => Err(D::Error::custom("this is empty; give a value or leave the key out")),
        text => Ok(text.to_owned()),
    }
}

pub fn some_text<'de, D: Deserializer<'de>, T: From<String>>(input: D) -> Result<Option<T>, D::Error> {
    text(input).map(|text| Some(text.into()))
}

pub fn path<'de, D: Deserializer<'de>>(input: D) -> Result<std::path::PathBuf, D::Error> {
    text(input).map(Into::into)
}

pub fn endpoint<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let text = text(input)?;
    match reqwest::Url::parse(&text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && url.query().is_none() && url.fragment().is_none() => {
            Ok(Some(url.as_str().trim_end_matches('/').to_owned()))
        }
        _ => Err(D::Error::custom(format!("{} is not a URL; write it like \"http://127.0.0.1:5000\"", quoted(&text)))),
    }
}

pub fn origins<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let origin = |text: &String| {
        origin_of(text).ok_or_else(|| {
            let advice = "write a scheme and one whole host, like \"https://tool.example\"";
            D::Error::custom(format!("{} is not an origin; {advice}", quoted(text)))
        })
    };
    Vec::<String>::deserialize(input)?.iter().map(origin).collect()
}

/// Drops what a pasted address adds and a browser leaves out: a final slash, capitals and the
/// default port.
fn origin_of(text: &str) -> Option<String> {
    let url = reqwest::Url::parse(text.trim()).ok()?;
    let origin = url.origin().ascii_serialization();
    let is_whole_url = url.as_str().strip_suffix('/') == Some(&origin);
    let is_plain = url.host_str()?.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:[]".contains(&byte));
    (matches!(url.scheme(), "http" | "https") && is_whole_url && is_plain).then_some(origin)
}

pub fn allowed_reads<'de, D: Deserializer<'de>>(input: D) -> Result<AllowedReads, D::Error> {
    AllowedReads::parse(&Vec::deserialize(input)?).map_err(D::Error::custom)
}

pub fn hosts<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    let host = |text: &String| {
        host_of(text).ok_or_else(|| {
            let advice = "write one whole name without a port, like \"ec2.us-east-1.amazonaws.com\"";
            D::Error::custom(format!("{} is not a host name; {advice}", quoted(text)))
        })
    };
    match &Vec::<String>::deserialize(input)?[..] {
        [] => Err(D::Error::custom("this is empty; name a host or leave the key out")),
        hosts => hosts.iter().map(host).collect::<Result<_, _>>().map(Some),
    }
}

/// Drops what a pasted endpoint adds: its scheme, a final slash and capitals.
fn host_of(text: &str) -> Option<String> {
    let text = text.trim();
    let host = text.split_once("://").map_or(text, |(_, rest)| rest).trim_end_matches(['/', '.']);
    let is_plain = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    (is_plain && !host.is_empty()).then(|| host.to_ascii_lowercase())
}

pub fn address<'de, D: Deserializer<'de>>(input: D) -> Result<SocketAddr, D::Error> {
    parse_address(&text(input)?).map_err(D::Error::custom)
}

/// An IP address or `localhost`, with a port.
pub fn parse_address(text: &str) -> anyhow::Result<SocketAddr> {
    let text = text.trim();
    let address = match text.strip_prefix("localhost:") {
        Some(port) => port.parse().map(|port| (Ipv4Addr::LOCALHOST, port).into()).ok(),
        None => text.parse().ok(),
    };
    address.with_context(|| format!("{} is not an address with a port; write it like \"127.0.0.1:8080\"", quoted(text)))
}
