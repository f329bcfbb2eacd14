//! One statement for both engines.
//!
//! Statements keep to the SQL that SQLite and PostgreSQL share, with parameters written `$1`. Many
//! rows are passed as one JSON array of arrays, which `json_each` takes apart.

use std::borrow::Cow;

use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use serde::{Serialize, Serializer};
use sqlx::error::BoxDynError;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Arguments, AssertSqlSafe, Database, Decode, Encode, FromRow, Postgres, Sqlite, Type};

use super::postgres_pool::PooledConnection;
use super::{StoreError, to_json};

pub enum Connection {
    Sqlite(PoolConnection<Sqlite>),
    SqliteTransaction(sqlx::Transaction<'static, Sqlite>),
    Postgres(PooledConnection),
}

/// A null has a type too, since PostgreSQL wants one.
#[derive(Clone, Debug)]
pub enum Value {
    Text(Option<String>),
    Integer(Option<i64>),
    Bytes(Vec<u8>),
}

/// A text column as bytes, since a damaged row may not even be UTF-8.
pub struct RawText(pub Vec<u8>);

/// A tuple of columns that both engines can give.
pub trait Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin + 'static {}

impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin + 'static> Row for T {}

#[derive(Clone)]
pub struct Query {
    sql: String,
    values: Vec<Value>,
}

/// `sql` must hold no text from outside.
pub fn query(sql: impl Into<String>) -> Query {
    Query { sql: sql.into(), values: Vec::new() }
}

/// The inverse of binding a time.
pub fn time_of(milliseconds: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(milliseconds).unwrap_or_default()
}

/// Runs the same code on the driver's own connection, of whichever engine.
macro_rules! on_either_engine {
    ($connection:expr, |$raw:ident, $engine:ident| $run:expr) => {
        match $connection {
            Connection::Sqlite(held) => {
                type $engine = Sqlite;
                let $raw = &mut **held;
                $run.await
            }
            Connection::SqliteTransaction(held) => {
                type $engine = Sqlite;
                let $raw = &mut **held;
                $run.await
            }
            Connection::Postgres(held) => {
                type $engine = Postgres;
                held.run(|$raw| Box::pin($run)).await
            }
        }
    };
}

impl Query {
    /// The value of the next parameter.
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    /// As [`Self::bind`], for `json_each`.
    pub fn bind_rows<Columns: AsRef<[Value]>>(
        self,
        rows: impl IntoIterator<Item = Columns>,
    ) -> Result<Self, StoreError> {
        let rows: Vec<_> = rows.into_iter().collect();
        Ok(self.bind(to_json(&Vec::from_iter(rows.iter().map(AsRef::as_ref)))?))
    }

    pub fn push(&mut self, sql: &str) -> &mut Self {
        self.sql += sql;
        self
    }

    /// Appends a new parameter.
    pub fn push_bind(&mut self, value: impl Into<Value>) -> &mut Self {
        self.values.push(value.into());
        self.push(&format!("${}", self.values.len()))
    }

    /// Appends `IN` and these values, as one parameter.
    pub fn push_in(&mut self, values: &[String]) -> Result<&mut Self, StoreError> {
        let rows = to_json(&Vec::from_iter(values.iter().map(|value| [value])))?;
        Ok(self.push(" IN (SELECT value ->> 0 FROM json_each(").push_bind(rows).push("))"))
    }

    /// Continues a `WHERE`. Both ends are included.
    pub fn push_between(&mut self, column: &str, since: Option<DateTime<Utc>>, until: Option<DateTime<Utc>>) {
        for (comparison, time) in [(" >= ", since), (" <= ", until)] {
            if let Some(time) = time {
                self.push(" AND ").push(column).push(comparison).push_bind(time);
            }
        }
    }

    /// Returns how many rows it changed.
    pub async fn execute(self, connection: &mut Connection) -> Result<u64, StoreError> {
        let Self { sql, values } = self;
        Ok(on_either_engine!(connection, |raw, Engine| async move {
            let done = sqlx::query_with(AssertSqlSafe(sql), arguments::<Engine>(values)?).execute(raw).await?;
            Ok::<_, sqlx::Error>(done.rows_affected())
        })?)
    }

    pub async fn rows<T: Row>(self, connection: &mut Connection) -> Result<Vec<T>, StoreError> {
        let Self { sql, values } = self;
        Ok(on_either_engine!(connection, |raw, Engine| async move {
            sqlx::query_as_with(AssertSqlSafe(sql), arguments::<Engine>(values)?).fetch_all(raw).await
        })?)
    }

    pub async fn row<T: Row>(self, connection: &mut Connection) -> Result<Option<T>, StoreError> {
        Ok(self.rows(connection).await?.pop())
    }

    /// Of a statement with one column.
    pub async fn column<T>(self, connection: &mut Connection) -> Result<Vec<T>, StoreError>
    where
        (T,): Row,
    {
        Ok(self.rows::<(T,)>(connection).await?.into_iter().map(|(value,)| value).collect())
    }

    /// Of a statement with one column, and one row at most.
    pub async fn value<T>(self, connection: &mut Connection) -> Result<Option<T>, StoreError>
    where
        (T,): Row,
    {
        Ok(self.column(connection).await?.pop())
    }
}

impl Connection {
    /// For a whole table, which need not fit in memory. The rows have the types of the values in `like`.
    pub fn stream<'a>(&'a mut self, sql: String, like: &'a [Value]) -> BoxStream<'a, Result<Vec<Value>, sqlx::Error>> {
        let sqlite = |sql, raw: &'a mut sqlx::SqliteConnection| {
            sqlx::query(sql).try_map(move |row: SqliteRow| values_of(&row, like)).fetch(raw)
        };
        let sql = AssertSqlSafe(sql);
        match self {
            Self::Sqlite(held) => sqlite(sql, held),
            Self::SqliteTransaction(held) => sqlite(sql, held),
            Self::Postgres(held) => {
                let rows = sqlx::query(sql).fetch(held.without_timeout());
                Box::pin(rows.and_then(move |row| std::future::ready(values_of(&row, like))))
            }
        }
    }
}

fn values_of<R: sqlx::Row>(row: &R, like: &[Value]) -> Result<Vec<Value>, sqlx::Error>
where
    usize: sqlx::ColumnIndex<R>,
    for<'r> RawText: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> i64: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> Vec<u8>: Decode<'r, R::Database> + Type<R::Database>,
{
    let text = |RawText(bytes)| String::from_utf8_lossy(&bytes).into_owned();
    let value = |(index, like): (usize, &Value)| match like {
        Value::Text(_) => row.try_get::<Option<RawText>, _>(index).map(|raw| Value::Text(raw.map(text))),
        Value::Integer(_) => row.try_get(index).map(Value::Integer),
        Value::Bytes(_) => row.try_get(index).map(Value::Bytes),
    };
    like.iter().enumerate().map(value).collect()
}

fn arguments<Db: Database>(values: Vec<Value>) -> Result<Db::Arguments, sqlx::Error>
where
    for<'q> Option<String>: Encode<'q, Db> + Type<Db>,
    for<'q> Option<i64>: Encode<'q, Db> + Type<Db>,
    for<'q> Vec<u8>: Encode<'q, Db> + Type<Db>,
{
    let mut arguments = Db::Arguments::default();
    for value in values {
        let added = match value {
            Value::Text(text) => arguments.add(text.map(|text| without_nul(text.into()).into_owned())),
            Value::Integer(number) => arguments.add(number),
            Value::Bytes(bytes) => arguments.add(bytes),
        };
        added.map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

/// PostgreSQL refuses a statement with a NUL in any text. No id has one, and JSON escapes it, so
/// this only makes a search for one find nothing.
fn without_nul(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text }
}

/// Bytes are written in hex, for `unhex`.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => text.as_deref().map(|text| without_nul(text.into())).serialize(output),
            Self::Integer(number) => number.serialize(output),
            Self::Bytes(bytes) => hex::encode(bytes).serialize(output),
        }
    }
}

macro_rules! values_from {
    ($($source:ty => $variant:ident($convert:expr);)*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$source>> for Value {
            fn from(value: Option<$source>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )*};
}

values_from! {
    String => Text(String::from);
    &String => Text(String::from);
    &str => Text(String::from);
    i64 => Integer(i64::from);
    u32 => Integer(i64::from);
    bool => Integer(i64::from);
    DateTime<Utc> => Integer(|time| time.timestamp_millis());
}

impl From<&[u8]> for Value {
    fn from(bytes: &[u8]) -> Self {
        Self::Bytes(bytes.to_vec())
    }
}

impl<Db: Database> Type<Db> for RawText
where
    String: Type<Db>,
{
    fn type_info() -> Db::TypeInfo {
        String::type_info()
    }

    fn compatible(_: &Db::TypeInfo) -> bool {
        true
    }
}

impl<'r> Decode<'r, Sqlite> for RawText {
    fn decode(value: <Sqlite as Database>::ValueRef<'r>) -> Result<Self, BoxDynError> {
        <Vec<u8> as Decode<Sqlite>>::decode(value).map(Self)
    }
}

impl<'r> Decode<'r, Postgres> for RawText {
    fn decode(value: <Postgres as Database>::ValueRef<'r>) -> Result<Self, BoxDynError> {
        Ok(Self(value.as_bytes()?.to_vec()))
    }
}

impl AsRef<[u8]> for RawText {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
