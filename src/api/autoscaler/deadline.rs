//! When a gRPC caller gives up.

use std::time::Duration;

use axum::http::HeaderMap;
use tokio::time::Instant;

use crate::error::Error;
use crate::text::quoted;

/// The caller's clock started before its request arrived, and a call that is sent at the last moment
/// is applied behind its back. So the gateway stops this much earlier, or a tenth if that is less.
const MARGIN: Duration = Duration::from_millis(500);

/// On Tokio's clock. None if the request states no timeout.
pub fn of(headers: &HeaderMap, waited: Duration) -> Result<Option<Instant>, Error> {
    let Some(header) = headers.get("grpc-timeout") else { return Ok(None) };
    let text = String::from_utf8_lossy(header.as_bytes());
    let timeout = parse(&text).ok_or_else(|| Error::invalid(format!("{} is not a `grpc-timeout`", quoted(&text))))?;
    Ok(Some(Instant::now() + (timeout - MARGIN.min(timeout / 10)).saturating_sub(waited)))
}

/// Up to eight digits, and a unit.
fn parse(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok().filter(|_| digits.len() <= 8)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unit_is_read_and_nothing_else() {
        for text in ["2H", "120M", "7200S", "7200000m"] {
            assert_eq!(parse(text), Some(Duration::from_secs(7200)), "{text}");
        }
        assert_eq!(parse("4999871u"), Some(Duration::from_micros(4_999_871)));
        assert_eq!(parse("99999999n"), Some(Duration::from_nanos(99_999_999)));
        for text in ["", "S", "5", "5s", "-5S", "123456789S", "5é"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
