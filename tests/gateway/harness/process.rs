//! The real binary, with fake credentials and nothing else from the environment.

use std::ops::Deref;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{Api, FAKE_CREDENTIALS};

/// `home` is the working folder too.
pub fn fleetgate(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fleetgate"));
    command
        .env_clear()
        .envs(FAKE_CREDENTIALS)
        .env("HOME", home)
        .current_dir(home)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

/// `name` is as `kill` takes it, such as `HUP`.
pub async fn send_signal(child: &Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id().unwrap());
    assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
}

/// A running `fleetgate serve`. Dropping it kills it.
pub struct Process {
    child: Child,
    api: Api,
    log: Arc<Mutex<String>>,
}

impl Process {
    pub async fn start(mut serve: Command) -> Self {
        let mut child = serve.env("FLEETGATE_LOG_FORMAT", "json").stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let log = Arc::new(Mutex::new(String::new()));
        let (listening, url) = tokio::sync::oneshot::channel();
        let written = log.clone();
        tokio::spawn(async move {
            let mut listening = Some(listening);
            while let Ok(Some(line)) = lines.next_line().await {
                written.lock().unwrap().extend([&line, "\n"]);
                let event: serde_json::Value = serde_json::from_str(&line).unwrap_or_default();
                if let Some(listening) = listening.take_if(|_| event["message"] == "listening") {
                    let _ = listening.send(event["url"].as_str().unwrap().to_owned());
                }
            }
        });
        let url = url.await.unwrap_or_else(|_| panic!("the gateway did not start: {}", log.lock().unwrap()));
        Self { child, api: Api::new(url), log }
    }

    /// What it has logged so far, as JSON lines.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// SIGKILL.
    pub async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }

    /// Sends SIGTERM and returns without waiting.
    pub async fn terminate(&self) {
        self.signal("TERM").await;
    }

    pub async fn signal(&self, name: &str) {
        send_signal(&self.child, name).await;
    }

    pub async fn exit(mut self) -> ExitStatus {
        self.child.wait().await.unwrap()
    }
}

impl Deref for Process {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
