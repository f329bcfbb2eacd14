//! Signature Version 4, checked by signing the same request again with the client's token.

use std::collections::HashMap;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use axum::http::request::Parts;
use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use subtle::ConstantTimeEq;
use tracing::Dispatch;

use super::error::Ec2Error;

/// EC2's own limit.
const MAX_SKEW: TimeDelta = TimeDelta::minutes(15);
const SCHEME: &str = "AWS4-HMAC-SHA256";
/// SDKs sign fewer than ten.
const MAX_SIGNED_HEADERS: usize = 32;

/// An `Authorization` header, not yet verified.
#[derive(Debug, PartialEq, Eq)]
pub struct Signature<'a> {
    pub access_key: &'a str,
    pub region: &'a str,
    signed_headers: &'a str,
    digest: &'a str,
}

impl<'a> Signature<'a> {
    pub fn parse(header: &'a str) -> Result<Self, Ec2Error> {
        let unreadable =
            || Ec2Error::auth(format!("The Authorization header is not an {SCHEME} signature for the service ec2"));
        let signature = Self::from_fields(header).ok_or_else(unreadable)?;
        check_signed_headers(signature.signed_headers)?;
        Ok(signature)
    }

    fn from_fields(header: &'a str) -> Option<Self> {
        let fields: HashMap<_, _> =
            header.strip_prefix(SCHEME)?.split(',').filter_map(|field| field.trim().split_once('=')).collect();
        let scope: Vec<&str> = fields.get("Credential")?.rsplitn(5, '/').collect();
        let ["aws4_request", "ec2", region, _date, access_key] = scope[..] else { return None };
        Some(Self {
            access_key,
            region,
            signed_headers: fields.get("SignedHeaders")?,
            digest: fields.get("Signature")?,
        })
    }

    pub fn covers(&self, header: &str) -> bool {
        self.signed_headers.split(';').any(|name| name == header)
    }

    pub fn verify(&self, request: &Parts, body: &[u8], secret: &str, signed_at: DateTime<Utc>) -> Result<(), Ec2Error> {
        let expected = self.expected(request, body, secret, signed_at).ok_or_else(bad_credentials)?;
        let is_valid = bool::from(expected.as_bytes().ct_eq(self.digest.as_bytes()));
        if is_valid { Ok(()) } else { Err(bad_credentials()) }
    }

    fn expected(&self, request: &Parts, body: &[u8], secret: &str, signed_at: DateTime<Utc>) -> Option<String> {
        let mut headers = Vec::new();
        for name in self.signed_headers.split(';') {
            for value in request.headers.get_all(name) {
                headers.push((name, value.to_str().ok()?));
            }
        }
        let mut settings = SigningSettings::default();
        settings.excluded_headers = None;
        let identity = Credentials::new(self.access_key, secret, None, None, "client").into();
        let params = SigningParams::builder().identity(&identity).region(self.region).name("ec2");
        let params = params.time(signed_at.into()).settings(settings).build().ok()?.into();
        let target = request.uri.path_and_query()?.as_str();
        let signable =
            SignableRequest::new(request.method.as_str(), target, headers.into_iter(), SignableBody::Bytes(body));
        let signable = signable.ok()?;
        // At its most verbose level the signer logs the request, whose query and headers may hold credentials.
        let signed = tracing::dispatcher::with_default(&Dispatch::none(), || sign(signable, &params));
        Some(signed.ok()?.signature().to_owned())
    }
}

/// A name that was listed twice would be hashed twice, so a small request could cause much work.
/// Lower case and strict order rule that out.
fn check_signed_headers(list: &str) -> Result<(), Ec2Error> {
    let names = || list.split(';');
    let is_canonical = names().is_sorted_by(|a, b| a < b) && !list.bytes().any(|byte| byte.is_ascii_uppercase());
    if !is_canonical || names().count() > MAX_SIGNED_HEADERS {
        return Err(Ec2Error::auth(format!(
            "SignedHeaders must name at most {MAX_SIGNED_HEADERS} headers, each once, in lower case and in order"
        )));
    }
    // Without it the signature would be good at any other gateway that knows this client.
    if !names().any(|name| name == "host") {
        return Err(Ec2Error::auth("SignedHeaders must include host"));
    }
    Ok(())
}

/// When the request says that it was signed, if that is near enough to `now`.
pub fn signing_time(request: &Parts, now: DateTime<Utc>) -> Result<DateTime<Utc>, Ec2Error> {
    let header = request.headers.get("x-amz-date").and_then(|date| date.to_str().ok());
    let Ok(date) = NaiveDateTime::parse_from_str(header.unwrap_or_default(), "%Y%m%dT%H%M%SZ") else {
        return Err(Ec2Error::auth("The request has no valid X-Amz-Date header"));
    };
    let signed_at = date.and_utc();
    if (now - signed_at).abs() > MAX_SKEW {
        let message =
            format!("Request has expired. It was signed at {signed_at}, over 15 minutes from {now}; check the clock");
        return Err(Ec2Error::new(400, "RequestExpired", message));
    }
    Ok(signed_at)
}

/// The same for an unknown client and a wrong token.
pub fn bad_credentials() -> Ec2Error {
    let advice = "the access key id is a client's name and the secret key is its token";
    Ec2Error::auth(format!("fleetgate could not validate the credentials; {advice}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_header_parses_with_any_spacing(key in "[A-Za-z0-9/._-]{1,20}", region in "[a-z0-9-]{1,12}", gap in " {0,2}") {
            let header = format!("{SCHEME} Credential={key}/20260101/{region}/ec2/aws4_request,{gap}SignedHeaders=host,{gap}Signature=ab");
            let expected = Signature { access_key: &key, region: &region, signed_headers: "host", digest: "ab" };
            prop_assert_eq!(Signature::parse(&header), Ok(expected));
            for broken in [header.replace("/ec2/aws4", "/s3/aws4"), header.replace("Signature=", "Sig=")] {
                prop_assert!(Signature::parse(&broken).is_err());
            }
        }
    }
}
