//! A home folder with AWS's files in it, for the real binary.

use std::ops::Deref;

use fleetgate::sim::{Call, Sim, SimOptions};
use tokio::process::Command;

use super::save;
use crate::harness::{Process, Setup};
use crate::instances::DESCRIBE;

pub const ROLE: &str = "arn:aws:iam::123456789012:role/reader";

const UNSET: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"];

pub struct Home {
    pub setup: Setup,
    /// Where `AWS_ENDPOINT_URL` points, so that a call which ignores `endpoint` still stays on this machine.
    pub elsewhere: Sim,
}

impl Home {
    /// The cloud `aws` with `lines` and an `endpoint`. No variable holds keys or a region.
    pub async fn new(lines: &str) -> Self {
        let mut setup = Setup::new().await.cloud("aws", &format!("provider = \"aws\"\n{lines}"));
        let elsewhere = Sim::start(SimOptions::default()).await.unwrap();
        setup.variables.retain(|(name, _)| !UNSET.contains(&name.as_str()));
        let url = elsewhere.endpoint();
        let home = Self { setup, elsewhere };
        home.with("AWS_ENDPOINT_URL", &url).with("HTTPS_PROXY", &url).with("NO_PROXY", "127.0.0.1")
    }

    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.setup.variables.push((variable.into(), value.into()));
        self
    }

    pub fn config(self, contents: impl AsRef<[u8]>) -> Self {
        save(&self, ".aws/config", contents);
        self
    }

    pub fn credentials(self, contents: impl AsRef<[u8]>) -> Self {
        save(&self, ".aws/credentials", contents);
        self
    }

    /// Serves one read, and gives the call that it made.
    pub async fn read(&self) -> Call {
        let gateway = self.serve().await;
        gateway.get("instances").await.ok();
        assert_eq!(self.elsewhere.total_calls(), 0, "{:?}", self.elsewhere.log("*"));
        self.sim.log(DESCRIBE).pop().unwrap()
    }

    pub async fn signer(&self) -> String {
        self.read().await.access_key_id.unwrap()
    }

    pub async fn serve(&self) -> Process {
        Process::start(self.command("serve")).await
    }

    /// Without the variables that the harness gives every process.
    fn command(&self, subcommand: &str) -> Command {
        let mut command = self.setup.command(subcommand);
        for name in UNSET {
            command.env_remove(name);
        }
        command.envs(self.variables.clone());
        command
    }

    pub async fn assert_refused(&self, cause: &str) {
        let output = self.command("check").output().await.unwrap();
        let passed = output.status.success();
        let output = String::from_utf8(output.stdout).unwrap();
        assert!(!passed && output.contains(cause) && !output.contains("hunter2"), "expected {cause:?} in {output}");
        assert_eq!(self.sim.total_calls() + self.elsewhere.total_calls(), 0);
    }
}

impl Deref for Home {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

/// The lines of a profile that holds this access key id.
pub fn keys(id: &str) -> String {
    format!("aws_access_key_id = {id}\naws_secret_access_key = hunter2\n")
}
