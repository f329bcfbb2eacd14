//! Signature Version 4, checked by signing the same request again with the client's token.
//!
//! The SDK's signer would take as long as all the rest of a cached read. Tests compare the two.

use std::borrow::Cow;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use axum::http::HeaderName;
use axum::http::request::Parts;
use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::Ec2Error;

/// EC2's own limit.
const MAX_SKEW: TimeDelta = TimeDelta::minutes(15);
const SCHEME: &str = "AWS4-HMAC-SHA256";
const X_AMZ_DATE: HeaderName = HeaderName::from_static("x-amz-date");
/// SDKs sign fewer than ten.
const MAX_SIGNED_HEADERS: usize = 32;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const RESERVED_IN_PATHS: &AsciiSet = &RESERVED.remove(b'/');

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
        let [mut credential, mut signed_headers, mut digest] = [None; 3];
        for field in header.strip_prefix(SCHEME)?.split(',').map(str::trim_ascii) {
            credential = field.strip_prefix("Credential=").or(credential);
            signed_headers = field.strip_prefix("SignedHeaders=").or(signed_headers);
            digest = field.strip_prefix("Signature=").or(digest);
        }
        let (key_and_date, region) = credential?.strip_suffix("/ec2/aws4_request")?.rsplit_once('/')?;
        let (access_key, _date) = key_and_date.rsplit_once('/')?;
        Some(Self { access_key, region, signed_headers: signed_headers?, digest: digest? })
    }

    pub fn covers(&self, header: &str) -> bool {
        self.signed_headers.split(';').any(|name| name == header)
    }

    /// Passes if it was made with any of `secrets`.
    pub fn verify(&self, request: &Parts, body: &[u8], secrets: &[&str], time: SigningTime) -> Result<(), Ec2Error> {
        let canonical = self.canonical_request(request, body).ok_or_else(bad_credentials)?;
        let (date, region) = (&time.0[..8], self.region);
        let hash = hex_digits(digest(&SHA256, canonical.as_bytes()));
        let scope = [SCHEME, "\n", time.0, "\n", date, "/", region, "/ec2/aws4_request\n"].map(str::as_bytes);
        let signed = [&scope.concat()[..], &hash].concat();
        let is_made_with = |secret: &&str| {
            let mac = |key: &[u8], data: &[u8]| hmac::sign(&hmac::Key::new(HMAC_SHA256, key), data);
            let of_date = mac(["AWS4", secret].concat().as_bytes(), date.as_bytes());
            let steps = [region.as_bytes(), b"ec2", b"aws4_request", &signed];
            let expected = steps.into_iter().fold(of_date, |key, data| mac(key.as_ref(), data));
            verify_slices_are_equal(&hex_digits(expected), self.digest.as_bytes()).is_ok()
        };
        if secrets.iter().any(is_made_with) { Ok(()) } else { Err(bad_credentials()) }
    }

    /// `None` if a signed header is missing, or is not text.
    fn canonical_request(&self, request: &Parts, body: &[u8]) -> Option<String> {
        let mut text = String::with_capacity(512);
        text.extend([request.method.as_str(), "\n"]);
        text.extend(utf8_percent_encode(request.uri.path(), RESERVED_IN_PATHS));
        text.extend(["\n", &canonical_query(request.uri.query().unwrap_or_default()), "\n"]);
        for name in self.signed_headers.split(';') {
            text.extend([name, ":"]);
            for value in request.headers.get_all(name) {
                let mut words = value.to_str().ok()?.split(' ').filter(|word| !word.is_empty());
                text.extend(words.next().into_iter().chain(words.flat_map(|word| [" ", word])).chain([","]));
            }
            text.pop().filter(|last| *last == ',')?;
            text.push('\n');
        }
        let hash = hex_digits(digest(&SHA256, body));
        text.extend(["\n", self.signed_headers, "\n", std::str::from_utf8(&hash).ok()?]);
        Some(text)
    }
}

fn canonical_query(query: &str) -> String {
    let encoded = |text: Cow<str>| utf8_percent_encode(&text, RESERVED).to_string();
    let pairs = form_urlencoded::parse(query.as_bytes()).map(|(name, value)| [encoded(name), encoded(value)]);
    let mut pairs = Vec::from_iter(pairs);
    pairs.sort_unstable();
    Vec::from_iter(pairs.iter().map(|pair| pair.join("="))).join("&")
}

fn hex_digits(sha256: impl AsRef<[u8]>) -> [u8; 64] {
    let mut digits = [0; 64];
    hex::encode_to_slice(sha256, &mut digits).expect("32 bytes are 64 digits");
    digits
}

/// A name that was listed twice would be hashed twice, so a small request could cause much work.
/// Lower case and strict order rule that out.
fn check_signed_headers(list: &str) -> Result<(), Ec2Error> {
    let names = Vec::from_iter(list.split(';').take(MAX_SIGNED_HEADERS + 1));
    let is_canonical = names.is_sorted_by(|a, b| a < b) && !list.bytes().any(|byte| byte.is_ascii_uppercase());
    if !is_canonical || names.len() > MAX_SIGNED_HEADERS {
        return Err(Ec2Error::auth(format!(
            "SignedHeaders must name at most {MAX_SIGNED_HEADERS} headers, each once, in lower case and in order"
        )));
    }
    // Without it the signature would be good at any other gateway that knows this client.
    if !names.contains(&"host") {
        return Err(Ec2Error::auth("SignedHeaders must include host"));
    }
    Ok(())
}

/// A valid `X-Amz-Date`, such as `20260131T140200Z`.
#[derive(Clone, Copy)]
pub struct SigningTime<'a>(&'a str);

/// When the request says that it was signed, if that is near enough to `now`.
pub fn signing_time(request: &Parts, now: DateTime<Utc>) -> Result<SigningTime<'_>, Ec2Error> {
    let header = request.headers.get(X_AMZ_DATE).and_then(|date| date.to_str().ok()).unwrap_or_default();
    let signed_at = parse_time(header).ok_or_else(|| Ec2Error::auth("The request has no valid X-Amz-Date header"))?;
    if (now - signed_at).abs() > MAX_SKEW {
        let message =
            format!("Request has expired. It was signed at {signed_at}, over 15 minutes from {now}; check the clock");
        return Err(Ec2Error::new(400, "RequestExpired", message));
    }
    Ok(SigningTime(header))
}

fn parse_time(text: &str) -> Option<DateTime<Utc>> {
    let (date, time) =
        text.strip_suffix('Z')?.split_once('T').filter(|(date, time)| date.len() == 8 && time.len() == 6)?;
    let (date, time): (u32, u32) = (date.parse().ok()?, time.parse().ok()?);
    let date = NaiveDate::from_ymd_opt(date as i32 / 10_000, date / 100 % 100, date % 100)?;
    Some(date.and_hms_opt(time / 10_000, time / 100 % 100, time % 100)?.and_utc())
}

/// The same for an unknown client and a wrong token.
pub fn bad_credentials() -> Ec2Error {
    let advice = "the access key id is a client's name and the secret key is its token";
    Ec2Error::auth(format!("fleetgate could not validate the credentials; {advice}"))
}

#[cfg(test)]
mod tests {
    use aws_credential_types::Credentials;
    use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
    use aws_sigv4::sign::v4::SigningParams;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_the_sdk_signs_passes_and_nothing_near_it(
            target in r"/ec2(/[a_~-]{1,3}(%20)?/?)?(\?([aB.*-]{1,2}(=([a+:/~]|%2B|%C3%A9){0,3})?&?){1,4})?",
            values in prop::collection::vec("[a,; ]{0,6}", 1..3),
            body in "[a=&]{0,9}",
            second in 0..4_000_000_000_i64,
        ) {
            let now = DateTime::from_timestamp(second, 0).unwrap();
            let headers = Vec::from_iter(values.iter().map(|value| ("x-own", value.as_str())).chain([("host", "gateway:80")]));
            let identity = Credentials::new("client", "secret", None, None, "test").into();
            let params = SigningParams::builder().identity(&identity).region("eu-west-1").name("ec2").time(now.into());
            let params = params.settings(SigningSettings::default()).build().unwrap().into();
            let signable = SignableRequest::new("POST", &target, headers.iter().copied(), SignableBody::Bytes(body.as_bytes()));
            let signed = sign(signable.unwrap(), &params).unwrap();

            let passes = |target: &str, headers: &[(&str, &str)], body: &str, secret| {
                let all = headers.iter().copied().chain(signed.output().headers());
                let request = all.fold(axum::http::Request::post(target), |request, (name, value)| request.header(name, value));
                let (head, ()) = request.body(()).unwrap().into_parts();
                let signature = Signature::parse(head.headers["authorization"].to_str().unwrap()).unwrap();
                signature.verify(&head, body.as_bytes(), &["other", secret], signing_time(&head, now).unwrap()).is_ok()
            };
            prop_assert!(passes(&target, &headers, &body, "secret"));
            prop_assert!(!passes(&target, &headers, &body, "wrong") && !passes(&target, &headers, "b", "secret"));
            prop_assert!(!passes(&(target.clone() + "z"), &headers, &body, "secret"));
            prop_assert!(!passes(&target, &headers[1..], &body, "secret"));
        }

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
