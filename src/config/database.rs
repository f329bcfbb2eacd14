//! Where the state is kept. No message and no `Debug` output here holds a password.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, bail, ensure};
use reqwest::Url;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Environment, values};

const SCHEMES: [&str; 2] = ["postgres", "postgresql"];
const FORM: &str = "write it like postgres://USER:PASSWORD@HOST:5432/NAME, and percent-encode signs in the password";
/// The driver would log any other with its value, and go on. So a mistyped `sslmode` would turn the checks off.
const PARAMETERS: [&str; 11] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];
const SSL_MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(PostgresUrl),
}

#[derive(Clone, PartialEq, Eq)]
pub struct PostgresUrl(Url);

impl Database {
    /// With a leading `~` replaced.
    pub fn in_home_of(&self, environment: &Environment) -> Self {
        match self {
            Self::Sqlite(path) => Self::Sqlite(environment.expand_home(path)),
            Self::Postgres(_) => self.clone(),
        }
    }

    /// Whether both hold the same state, whoever signs in to them and how.
    pub fn is_same_place(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Postgres(one), Self::Postgres(other)) => one.place() == other.place(),
            _ => self == other,
        }
    }
}

impl PostgresUrl {
    pub fn with_secrets(&self) -> &Url {
        &self.0
    }

    /// The certificates and keys that it names.
    pub fn files(&self) -> impl Iterator<Item = String> {
        let is_file = |name: &str| ["sslrootcert", "sslcert", "sslkey"].contains(&name);
        self.0.query_pairs().filter(move |(name, _)| is_file(name)).map(|(_, file)| file.into_owned())
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        // The parser drops line breaks, and would join two lines into one URL.
        ensure!(!text.contains('\n'), "the database's URL must be one line; {FORM}");
        let url = Url::parse(text).ok().with_context(|| format!("the database's URL cannot be read; {FORM}"))?;
        ensure!(SCHEMES.contains(&url.scheme()), "the database must be a SQLite file or PostgreSQL; {FORM}");
        // A bare `/`, `?` or `#` in the password ends the host early, and moves the rest to where it would be shown.
        // So does a `&` in place of the `?`.
        let mut names = url.query_pairs().map(|(name, _)| name);
        let has_slipped =
            url.path().contains(['@', '=']) || url.fragment().is_some() || names.any(|name| name.contains('@'));
        ensure!(!has_slipped, "the database's URL cannot be read; {FORM}");
        for (position, (name, value)) in (1..).zip(url.query_pairs()) {
            if !PARAMETERS.contains(&&*name) {
                bail!("parameter {position} of the database's URL is none of {}", PARAMETERS.join(", "));
            }
            if name == "sslmode" && !SSL_MODES.contains(&&*value) {
                bail!("`sslmode` in the database's URL is none of {}", SSL_MODES.join(", "));
            }
        }
        Ok(Self(url))
    }

    fn place(&self) -> impl PartialEq {
        let chooses_place = |name: &str| ["host", "port", "dbname", "options"].contains(&name);
        let parameters: Vec<_> = self.0.query_pairs().filter(|(name, _)| chooses_place(name)).collect();
        (self.0.host_str(), self.0.port(), self.0.path(), parameters)
    }
}

impl FromStr for Database {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let trimmed = text.trim();
        ensure!(!trimmed.is_empty(), "the database is not named; give a SQLite file or a PostgreSQL URL");
        // Taken for a file, a mistyped URL would be printed, and would keep state that no other replica sees.
        if may_be_url(trimmed) {
            ensure!(trimmed.contains("://"), "the database's URL cannot be read; {FORM}");
            return PostgresUrl::parse(trimmed).map(Self::Postgres);
        }
        Ok(Self::Sqlite(text.into()))
    }
}

/// Even a mistyped one, or another program's form of one. Such text must not be echoed as a path.
pub fn may_be_url(text: &str) -> bool {
    let has_scheme = SCHEMES.iter().any(|scheme| text.starts_with(&format!("{scheme}:")));
    let has_password = text.contains('@') && text.split('@').next().is_some_and(|before| before.contains(':'));
    has_scheme || has_password || ["://", "password=", "dbname="].iter().any(|mark| text.contains(mark))
}

impl<'de> Deserialize<'de> for Database {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        values::text(input)?.parse().map_err(D::Error::custom)
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(url) => url.fmt(f),
        }
    }
}

impl fmt::Display for PostgresUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = self.0.clone();
        // Only a URL without a host refuses this, and it has no password.
        let _ = shown.set_password(None);
        shown.set_query(None);
        shown.fmt(f)?;
        // They name the schema.
        self.0
            .query_pairs()
            .filter(|(name, _)| name == "options")
            .try_for_each(|(_, options)| write!(f, " ({options})"))
    }
}

impl fmt::Debug for PostgresUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_never_shown_however_the_url_is_mistyped() {
        let refused = [
            "postgres://app:s3cret/x@db/fleet",
            "postgres://app:123/s3cret@db/fleet",
            "postgres://app:123?s3cret@db/fleet",
            "postgres://app:123#s3cret@db/fleet",
            "postgres://app@db/fleet?pasword=s3cret",
            "postgres://app@db/fleet?password=a&s3cret",
            "postgres://app@db/fleet?sslmode=s3cret",
            "postgres:/app:s3cret@db/fleet",
            "jdbc:postgresql://db/fleet?password=s3cret",
            "postgres://db/fleet&user=app&password=s3cret",
            "postgres//app:s3cret@db/fleet",
            "mysql://app:s3cret@db/fleet",
            "\"postgres://app:s3cret@db/fleet\"",
            "host=db user=app password=s3cret",
        ];
        for text in refused {
            let said = format!("{:#}", text.parse::<Database>().unwrap_err());
            assert!(!said.contains("s3cret"), "{text}: {said}");
        }
        for text in ["postgres://app:s3@cret@db/fleet", " postgres://app@db/fleet?password=s3@cret\n"] {
            let database: Database = text.parse().unwrap();
            assert_eq!(database.to_string(), "postgres://app@db/fleet");
            assert!(!format!("{database:?}").contains("cret"));
        }
    }

    #[test]
    fn a_new_user_or_password_leads_to_the_same_place() {
        let same = |other: &str| {
            "postgres://a:one@db/fleet".parse::<Database>().unwrap().is_same_place(&other.parse().unwrap())
        };
        assert!(same("postgresql://b:two@db/fleet?sslmode=require"));
        assert!(!same("postgres://a:one@db/other") && !same("postgres://a:one@db/fleet?host=other") && !same("fleet"));
    }
}
