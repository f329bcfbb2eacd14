//! The reservation ledger. Many callers' changes share one transaction, and within it one statement
//! for each table.

mod restore;

use serde::Serialize;
use sqlx::{Sqlite, Transaction};

use super::{ReadTimes, RecordKind, Store, StoreError, idempotency, read_times, to_json};
use crate::model::operation::IdempotencyKey;
use crate::model::reservation::{Change, Receipt, ReservationId, ReservationListing, Time};

const MAX_LISTINGS: u32 = 1000;

// Each takes the cloud, and its rows as a JSON array of arrays.
const PUT_SYNCS: &str = "REPLACE INTO reservations (cloud, reservation, synced)
    SELECT ?, value ->> 0, value -> 1 FROM json_each(?)";
const PUT_REPORTS: &str = "REPLACE INTO reservation_reports (cloud, reservation, number, report)
    SELECT ?, value ->> 0, value ->> 1, value -> 2 FROM json_each(?)";
const PUT_CLAIMS: &str = "REPLACE INTO reservation_claims (cloud, reservation, id, expires_at, claim)
    SELECT ?, value ->> 0, value ->> 1, value ->> 2, value -> 3 FROM json_each(?)";

impl Store {
    pub async fn write_ledger<'a>(&self, cloud: &'a str) -> Result<LedgerWrite<'a>, StoreError> {
        Ok(LedgerWrite { transaction: self.begin().await?, cloud })
    }
}

/// Dropping it undoes everything.
pub struct LedgerWrite<'a> {
    transaction: Transaction<'static, Sqlite>,
    cloud: &'a str,
}

impl LedgerWrite<'_> {
    pub async fn recall(&mut self, key: Option<&IdempotencyKey>) -> Result<Option<Receipt>, StoreError> {
        idempotency::recall(&mut self.transaction, key).await
    }

    pub async fn remember(&mut self, key: Option<&IdempotencyKey>, receipt: &Receipt) -> Result<(), StoreError> {
        idempotency::require_room(&mut self.transaction, key).await?;
        idempotency::remember(&mut self.transaction, key, receipt).await
    }

    pub async fn save_sync_times(&mut self, times: &ReadTimes) -> Result<(), StoreError> {
        read_times::save(&mut self.transaction, self.cloud, RecordKind::Reservation, times).await
    }

    pub async fn record(&mut self, changes: &[Change]) -> Result<(), StoreError> {
        // Only a deletion depends on what came before it, so each run of changes ends with at most
        // one.
        let deletes = |change: &Change| matches!(change, Change::DropReports { .. } | Change::Forget(_));
        for run in changes.split_inclusive(deletes) {
            let mut syncs = Vec::new();
            let mut reports = Vec::new();
            let mut claims = Vec::new();
            for change in run {
                match change {
                    Change::Sync(synced) => syncs.push((&synced.reservation.id, synced)),
                    Change::Report(id, report) => reports.push((id, report.number, report)),
                    Change::Claim(id, claim) => {
                        claims.push((id, &claim.id, claim.expires_at.timestamp_millis(), claim))
                    }
                    Change::DropReports { .. } | Change::Forget(_) => {}
                }
            }
            self.put(PUT_SYNCS, &syncs).await?;
            self.put(PUT_REPORTS, &reports).await?;
            self.put(PUT_CLAIMS, &claims).await?;
            match run.last() {
                Some(Change::DropReports { reservation, through }) => self.drop_reports(reservation, *through).await?,
                Some(Change::Forget(reservation)) => self.forget(reservation).await?,
                _ => {}
            }
        }
        Ok(())
    }

    pub async fn keep_listing(&mut self, listing: &ReservationListing) -> Result<(), StoreError> {
        let upsert = "INSERT INTO reservation_listings (cloud, query, listed_at, listing) VALUES (?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET listed_at = excluded.listed_at, listing = excluded.listing
            WHERE listed_at <= excluded.listed_at";
        sqlx::query(upsert)
            .bind(self.cloud)
            .bind(to_json(&listing.query)?)
            .bind(listing.at.timestamp_millis())
            .bind(to_json(listing)?)
            .execute(&mut *self.transaction)
            .await?;
        Ok(())
    }

    /// Drops the claims that ended before `now`, and the listings that are too old or too many.
    pub async fn prune(&mut self, now: Time, oldest_listing: Time) -> Result<(), StoreError> {
        sqlx::query("DELETE FROM reservation_claims WHERE cloud = ? AND expires_at < ?")
            .bind(self.cloud)
            .bind(now.timestamp_millis())
            .execute(&mut *self.transaction)
            .await?;
        let listings = "DELETE FROM reservation_listings WHERE cloud = ?1 AND rowid NOT IN
            (SELECT rowid FROM reservation_listings WHERE cloud = ?1 AND listed_at >= ?2 ORDER BY listed_at DESC LIMIT ?3)";
        sqlx::query(listings)
            .bind(self.cloud)
            .bind(oldest_listing.timestamp_millis())
            .bind(MAX_LISTINGS)
            .execute(&mut *self.transaction)
            .await?;
        Ok(())
    }

    pub async fn commit(self) -> Result<(), StoreError> {
        Ok(self.transaction.commit().await?)
    }

    async fn put(&mut self, statement: &'static str, rows: &[impl Serialize + Sync]) -> Result<(), StoreError> {
        if !rows.is_empty() {
            sqlx::query(statement).bind(self.cloud).bind(to_json(&rows)?).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }

    async fn drop_reports(&mut self, id: &ReservationId, through: u64) -> Result<(), StoreError> {
        sqlx::query("DELETE FROM reservation_reports WHERE cloud = ? AND reservation = ? AND number <= ?")
            .bind(self.cloud)
            .bind(id.as_str())
            .bind(i64::try_from(through).unwrap_or(i64::MAX))
            .execute(&mut *self.transaction)
            .await?;
        Ok(())
    }

    async fn forget(&mut self, id: &ReservationId) -> Result<(), StoreError> {
        for statement in [
            "DELETE FROM reservations WHERE cloud = ? AND reservation = ?",
            "DELETE FROM reservation_reports WHERE cloud = ? AND reservation = ?",
            "DELETE FROM reservation_claims WHERE cloud = ? AND reservation = ?",
        ] {
            sqlx::query(statement).bind(self.cloud).bind(id.as_str()).execute(&mut *self.transaction).await?;
        }
        Ok(())
    }
}
