//! The reservation ledger. Many callers' changes share one transaction, and within it one statement
//! for each table.

mod restore;

use std::collections::BTreeMap;

use super::idempotency::KeyBatch;
use super::sql::{Value, query};
use super::{ReadTimes, RecordKind, Store, StoreError, Transaction, audit, read_times, to_json};
use crate::model::audit::StateChange;
use crate::model::operation::IdempotencyKey;
use crate::model::reservation::{Change, Receipt, ReservationId, ReservationListing, Time};

const MAX_LISTINGS: u32 = 1000;

// Each takes the cloud, and its rows. Without a `WHERE`, SQLite would take the `ON` for that of a join.
const PUT_SYNCS: &str = "INSERT INTO reservations (cloud, reservation, synced)
    SELECT $1, value ->> 0, value ->> 1 FROM json_each($2) WHERE true
    ON CONFLICT (cloud, reservation) DO UPDATE SET synced = excluded.synced";
const PUT_REPORTS: &str = "INSERT INTO reservation_reports (cloud, reservation, number, report)
    SELECT $1, value ->> 0, CAST(value ->> 1 AS BIGINT), value ->> 2 FROM json_each($2) WHERE true
    ON CONFLICT (cloud, reservation, number) DO UPDATE SET report = excluded.report";
const PUT_CLAIMS: &str = "INSERT INTO reservation_claims (cloud, reservation, id, expires_at, claim)
    SELECT $1, value ->> 0, value ->> 1, CAST(value ->> 2 AS BIGINT), value ->> 3 FROM json_each($2) WHERE true
    ON CONFLICT (cloud, reservation, id) DO UPDATE SET expires_at = excluded.expires_at, claim = excluded.claim";

impl Store {
    /// `keys` are all that the transaction will recall or remember.
    pub async fn write_ledger<'a>(
        &self,
        cloud: &'a str,
        keys: &[&IdempotencyKey],
    ) -> Result<LedgerWrite<'a>, StoreError> {
        let mut transaction = self.begin().await?;
        let keys = KeyBatch::load(&mut transaction, keys).await?;
        Ok(LedgerWrite { transaction, keys, audited: Vec::new(), cloud })
    }
}

/// Dropping it undoes everything.
pub struct LedgerWrite<'a> {
    transaction: Transaction,
    keys: KeyBatch,
    audited: Vec<StateChange>,
    cloud: &'a str,
}

impl LedgerWrite<'_> {
    pub fn recall(&self, key: Option<&IdempotencyKey>) -> Result<Option<Receipt>, StoreError> {
        key.map_or(Ok(None), |key| self.keys.recall(key))
    }

    pub fn remember(&mut self, key: Option<&IdempotencyKey>, receipt: &Receipt) -> Result<(), StoreError> {
        key.map_or(Ok(()), |key| self.keys.remember(key, receipt))
    }

    pub fn audit(&mut self, changes: Vec<StateChange>) {
        self.audited.extend(changes);
    }

    pub async fn save_sync_times(&mut self, times: &ReadTimes) -> Result<(), StoreError> {
        read_times::save(&mut self.transaction, self.cloud, RecordKind::Reservation, times).await
    }

    pub async fn record(&mut self, changes: &[Change]) -> Result<(), StoreError> {
        // Only a deletion depends on what came before it, so each run of changes ends with at most
        // one.
        let deletes = |change: &Change| matches!(change, Change::DropReports { .. } | Change::Forget(_));
        for run in changes.split_inclusive(deletes) {
            // By their keys, since one statement may change a row only once.
            let mut syncs = BTreeMap::new();
            let mut reports = BTreeMap::new();
            let mut claims = BTreeMap::new();
            for change in run {
                let id = change.reservation().as_str();
                match change {
                    Change::Sync(synced) => {
                        syncs.insert(id, vec![id.into(), to_json(synced)?.into()]);
                    }
                    Change::Report(_, report) => {
                        let number = stored_number(report.number);
                        reports.insert((id, number), vec![id.into(), number.into(), to_json(report)?.into()]);
                    }
                    Change::Claim(_, claim) => {
                        let row =
                            [id.into(), claim.id.as_str().into(), claim.expires_at.into(), to_json(claim)?.into()];
                        claims.insert((id, claim.id.as_str()), row.into());
                    }
                    Change::DropReports { .. } | Change::Forget(_) => {}
                }
            }
            self.put(PUT_SYNCS, syncs).await?;
            self.put(PUT_REPORTS, reports).await?;
            self.put(PUT_CLAIMS, claims).await?;
            match run.last() {
                Some(Change::DropReports { reservation, through }) => self.drop_reports(reservation, *through).await?,
                Some(Change::Forget(reservation)) => self.forget(reservation).await?,
                _ => {}
            }
        }
        Ok(())
    }

    pub async fn keep_listing(&mut self, listing: &ReservationListing) -> Result<(), StoreError> {
        let delete = "DELETE FROM reservation_listings WHERE cloud = $1 AND query = $2 AND listed_at <= $3";
        let insert = "INSERT INTO reservation_listings (cloud, query, listed_at, listing) SELECT $1, $2, $3, $4
            WHERE NOT EXISTS (SELECT 1 FROM reservation_listings WHERE cloud = $1 AND query = $2)";
        let key = to_json(&listing.query)?;
        let of_listing = |sql| query(sql).bind(self.cloud).bind(&key).bind(listing.at);
        of_listing(delete).execute(&mut self.transaction).await?;
        of_listing(insert).bind(to_json(listing)?).execute(&mut self.transaction).await.map(drop)
    }

    /// Drops the claims that ended before `now`, and the listings that are too old or too many.
    pub async fn prune(&mut self, now: Time, oldest_listing: Time) -> Result<(), StoreError> {
        query("DELETE FROM reservation_claims WHERE cloud = $1 AND expires_at < $2")
            .bind(self.cloud)
            .bind(now)
            .execute(&mut self.transaction)
            .await?;
        let listings = "DELETE FROM reservation_listings WHERE cloud = $1 AND rowid NOT IN
            (SELECT rowid FROM reservation_listings WHERE cloud = $1 AND listed_at >= $2 ORDER BY listed_at DESC LIMIT $3)";
        query(listings).bind(self.cloud).bind(oldest_listing).bind(MAX_LISTINGS).execute(&mut self.transaction).await?;
        Ok(())
    }

    pub async fn commit(mut self) -> Result<(), StoreError> {
        self.keys.save(&mut self.transaction).await?;
        audit::add(&mut self.transaction, &self.audited).await?;
        self.transaction.commit().await
    }

    async fn put(&mut self, statement: &str, rows: BTreeMap<impl Send, Vec<Value>>) -> Result<(), StoreError> {
        if !rows.is_empty() {
            query(statement).bind(self.cloud).bind_rows(rows.into_values())?.execute(&mut self.transaction).await?;
        }
        Ok(())
    }

    async fn drop_reports(&mut self, id: &ReservationId, through: u64) -> Result<(), StoreError> {
        query("DELETE FROM reservation_reports WHERE cloud = $1 AND reservation = $2 AND number <= $3")
            .bind(self.cloud)
            .bind(id.as_str())
            .bind(stored_number(through))
            .execute(&mut self.transaction)
            .await?;
        Ok(())
    }

    async fn forget(&mut self, id: &ReservationId) -> Result<(), StoreError> {
        for statement in [
            "DELETE FROM reservations WHERE cloud = $1 AND reservation = $2",
            "DELETE FROM reservation_reports WHERE cloud = $1 AND reservation = $2",
            "DELETE FROM reservation_claims WHERE cloud = $1 AND reservation = $2",
        ] {
            query(statement).bind(self.cloud).bind(id.as_str()).execute(&mut self.transaction).await?;
        }
        Ok(())
    }
}

fn stored_number(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}
