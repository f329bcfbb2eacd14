//! Reads the ledger at the start. A row that cannot be read is logged with its key, and stops
//! nothing.

use serde::de::DeserializeOwned;

use crate::model::reservation::{Change, ClaimId, LedgerRow, ReservationId, ReservationListing, Synced, Time};
use crate::model::unreadable_row::UnreadableRow;
use crate::store::sql::{RawText, query};
use crate::store::{RecordKind, Store, StoreError};

const SYNCS: &str = "SELECT reservation, synced FROM reservations WHERE cloud = $1";
const REPORTS: &str =
    "SELECT reservation, number, report FROM reservation_reports WHERE cloud = $1 ORDER BY reservation, number";
const CLAIMS: &str = "SELECT reservation, id, expires_at, claim FROM reservation_claims WHERE cloud = $1";
const LISTINGS: &str = "SELECT query, listing FROM reservation_listings WHERE cloud = $1";

impl Store {
    /// The rows that rebuild the ledger, in the order in which to apply them.
    pub async fn ledger(&self, cloud: &str) -> Result<Vec<LedgerRow>, StoreError> {
        let mut rows = Vec::new();
        let read_times = self.read_times(cloud, RecordKind::Reservation).await?;

        let syncs: Vec<(String, RawText)> = query(SYNCS).bind(cloud).rows(&mut self.reader().await?).await?;
        for (id, json) in syncs {
            rows.push(match parse::<Synced>(cloud, "reservations", &id, &json) {
                Some(synced) => {
                    let at = read_times.get(&id).map_or(synced.at, |read_again| synced.at.max(*read_again));
                    LedgerRow::Readable(Change::Sync(Synced { at, ..synced }))
                }
                None => LedgerRow::UnreadableSync(ReservationId::stored(id)),
            });
        }

        let reports: Vec<(String, i64, RawText)> = query(REPORTS).bind(cloud).rows(&mut self.reader().await?).await?;
        for (reservation, number, json) in reports {
            let reservation = ReservationId::stored(reservation);
            rows.push(match parse(cloud, "reservation_reports", format_args!("{reservation}/{number}"), &json) {
                Some(report) => LedgerRow::Readable(Change::Report(reservation, report)),
                None => LedgerRow::UnreadableReport { reservation, number: number.try_into().unwrap_or(0) },
            });
        }

        let claims: Vec<(String, String, i64, RawText)> =
            query(CLAIMS).bind(cloud).rows(&mut self.reader().await?).await?;
        for (reservation, id, expires_at, json) in claims {
            let reservation = ReservationId::stored(reservation);
            rows.push(match parse(cloud, "reservation_claims", format_args!("{reservation}/{id}"), &json) {
                Some(claim) => LedgerRow::Readable(Change::Claim(reservation, claim)),
                None => {
                    // The column is rounded down to a millisecond.
                    let expires_at = Time::from_timestamp_millis(expires_at.saturating_add(1)).unwrap_or(Time::MAX_UTC);
                    LedgerRow::UnreadableClaim { reservation, id: ClaimId::stored(id), expires_at }
                }
            });
        }
        Ok(rows)
    }

    /// One that cannot be read is left out, so its query goes to the cloud.
    pub async fn reservation_listings(&self, cloud: &str) -> Result<Vec<ReservationListing>, StoreError> {
        let rows: Vec<(String, RawText)> = query(LISTINGS).bind(cloud).rows(&mut self.reader().await?).await?;
        Ok(rows.iter().filter_map(|(key, json)| parse(cloud, "reservation_listings", key, json)).collect())
    }
}

fn parse<T: DeserializeOwned>(cloud: &str, table: &'static str, key: impl ToString, json: &RawText) -> Option<T> {
    UnreadableRow::parse(table, &key.to_string(), json).inspect_err(|row| tracing::warn!(cloud, "{row}")).ok()
}
