//! Where the settings come from: a file, and the flags that outrank it.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::ensure;

use super::{Database, ReplicaSettings, Role, Settings};

#[derive(Clone, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub database: Option<Database>,
    pub replica_address: Option<IpAddr>,
    pub anonymous_role: Option<Role>,
}

impl Source {
    pub fn load(&self) -> anyhow::Result<Settings> {
        let settings = Settings::load(self.file.as_deref())?;
        ensure!(
            self.anonymous_role.is_none() || settings.clients.is_empty(),
            "--anonymous-role applies only when the settings have no [clients]; remove one or the other"
        );
        Ok(Settings {
            listen: self.listen.unwrap_or(settings.listen),
            database: self.database.clone().unwrap_or(settings.database),
            database_url_file: settings.database_url_file.filter(|_| self.database.is_none()),
            replica: ReplicaSettings { address: self.replica_address.or(settings.replica.address), ..settings.replica },
            anonymous_role: self.anonymous_role.or(settings.anonymous_role),
            ..settings
        })
    }
}
