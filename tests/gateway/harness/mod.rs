//! One way to start a gateway on the simulator, in this process or as the real binary.

pub mod grpc;
mod http;
#[path = "../../common/postgres.rs"]
mod postgres;
mod process;
mod replicas;

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use fleetgate::sim::{Sim, SimOptions};
use fleetgate::testing::{Clock, Environment, Gateway, Settings, Source};

pub use self::http::{Api, Reply, Request, eventually};
pub use self::postgres::{LostCommit, Postgres, Wire};
pub use self::process::{Process, fleetgate, send_signal};
pub use self::replicas::{Replica, SHORT_LEASE};

const FAKE_CREDENTIALS: [(&str, &str); 4] = [
    ("AWS_ACCESS_KEY_ID", "FAKE-ACCESS-KEY"),
    ("AWS_SECRET_ACCESS_KEY", "fake-secret-key"),
    ("AWS_REGION", "us-east-1"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
];

pub fn token_of(client: &str) -> String {
    format!("test-token-of-{client}-0123456789")
}

/// The simulator, a folder for the database, and the settings so far. Fill the simulator before `start`.
pub struct Setup {
    pub sim: Sim,
    pub clock: Clock,
    pub folder: tempfile::TempDir,
    /// TOML tables. Change it before a restart to restart with other settings.
    pub settings: String,
    pub variables: Vec<(String, String)>,
    /// Takes the place of the SQLite file.
    pub postgres: Option<Postgres>,
}

impl Setup {
    pub async fn new() -> Self {
        let clock = Clock::default();
        let sim = Sim::start(SimOptions { clock: clock.clone(), ..SimOptions::default() }).await.unwrap();
        let variables = FAKE_CREDENTIALS.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        Self { sim, clock, folder: tempfile::tempdir().unwrap(), settings: String::new(), variables, postgres: None }
    }

    /// Adds a cloud whose endpoint is the simulator. `lines` are the rest of its table.
    pub fn cloud(mut self, name: &str, lines: &str) -> Self {
        self.settings += &format!("[clouds.{name}]\nendpoint = \"{}\"\n{lines}\n", self.sim.endpoint());
        self
    }

    /// Adds the cloud `aws`.
    pub fn aws(self, lines: &str) -> Self {
        self.cloud("aws", &format!("provider = \"aws\"\nregion = \"us-east-1\"\n{lines}"))
    }

    pub fn client(mut self, name: &str, lines: &str) -> Self {
        self.settings += &format!("[clients.{name}]\ntoken_env = \"TOKEN_{name}\"\n{lines}\n");
        self.variables.push((format!("TOKEN_{name}"), token_of(name)));
        self
    }

    /// Adds a line above all tables.
    pub fn setting(mut self, line: &str) -> Self {
        self.settings.insert_str(0, &format!("{line}\n"));
        self
    }

    pub async fn on_postgres(self) -> Self {
        Self { postgres: Some(Postgres::start().await), ..self }
    }

    pub fn database(&self) -> PathBuf {
        self.folder.path().join("fleetgate.db")
    }

    fn settings_file(&self) -> String {
        let database = self.postgres.as_ref().map_or_else(|| self.database().display().to_string(), Postgres::url);
        format!("listen = \"127.0.0.1:0\"\ndatabase = {database:?}\n{}", self.settings)
    }

    pub async fn gateway(&self) -> Result<Gateway, String> {
        let settings = Settings::parse(&self.settings_file(), "test.toml").map_err(|error| format!("{error:#}"))?;
        Gateway::start(settings, Environment::isolated(self.variables.clone()), self.clock.clone())
            .await
            .map_err(|error| format!("{error:#}"))
    }

    pub async fn start(self) -> TestApp {
        let gateway = self.gateway().await.unwrap();
        self.into_app(gateway)
    }

    /// Two replicas, of which the test talks to the standby.
    pub async fn start_behind_standby(self) -> TestApp {
        let setup = self.on_postgres().await;
        let active = setup.gateway().await.unwrap();
        Api::new(active.url()).until_ready().await;
        let standby = setup.start().await;
        standby.until_ready().await;
        TestApp { active: Some(active), ..standby }
    }

    /// A gateway that follows its settings file.
    pub async fn start_from_file(self) -> TestApp {
        let source = Source { file: Some(self.save()), ..Source::default() };
        let environment = Environment::isolated(self.variables.clone());
        let gateway = Gateway::start_from(source, environment, self.clock.clone()).await.unwrap();
        self.into_app(gateway)
    }

    fn into_app(self, gateway: Gateway) -> TestApp {
        TestApp { api: Api::new(gateway.url()), sim: self.sim.clone(), gateway, active: None, setup: self }
    }

    /// Writes the settings file, and returns its path.
    pub fn save(&self) -> PathBuf {
        let file = self.folder.path().join("fleetgate.toml");
        std::fs::write(&file, self.settings_file()).unwrap();
        file
    }

    /// The real binary with these settings. Its clock is the real one.
    pub fn command(&self, subcommand: &str) -> tokio::process::Command {
        let mut command = fleetgate(self.folder.path());
        command.envs(self.variables.clone()).arg(subcommand).arg("--config").arg(self.save());
        command
    }

    pub async fn spawn(&self) -> Process {
        Process::start(self.command("serve")).await
    }
}

/// A gateway in this process. It derefs to its [`Api`].
pub struct TestApp {
    pub sim: Sim,
    pub setup: Setup,
    api: Api,
    gateway: Gateway,
    /// The replica that it stands by for.
    active: Option<Gateway>,
}

impl TestApp {
    /// One cloud, `aws`, with these further settings.
    pub async fn start(lines: &str) -> Self {
        Setup::new().await.aws(lines).start().await
    }

    /// Moves the gateway's and the simulator's clock.
    pub fn advance(&self, seconds: u64) {
        self.setup.clock.advance(Duration::from_secs(seconds));
    }

    pub async fn autoscaler_address(&self, name: &str) -> SocketAddr {
        self.gateway.autoscaler_address(name).await.unwrap()
    }

    /// At the active replica, if there is one.
    pub fn waiting_reads(&self) -> usize {
        self.active.as_ref().unwrap_or(&self.gateway).waiting_reads()
    }

    /// Replaces the first `old` in the settings file. An empty one adds `new` above all tables.
    pub fn edit(&mut self, old: &str, new: &str) {
        assert!(self.setup.settings.contains(old), "{old}");
        self.setup.settings = self.setup.settings.replacen(old, new, 1);
        self.setup.save();
    }

    /// As SIGHUP does.
    pub async fn reload(&self) {
        self.gateway.reload().unwrap().await.unwrap();
    }

    pub async fn reload_with(&mut self, old: &str, new: &str) {
        self.edit(old, new);
        self.reload().await;
    }

    pub async fn stop_active_replica(&mut self) {
        self.active.take().unwrap().shutdown().await;
    }

    pub async fn stop(self) -> Setup {
        drop(self.api);
        for gateway in [self.gateway].into_iter().chain(self.active) {
            gateway.shutdown().await;
        }
        self.setup
    }

    pub async fn restart(self) -> Self {
        self.stop().await.start().await
    }
}

impl Deref for TestApp {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
