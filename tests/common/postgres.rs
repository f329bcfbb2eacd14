//! A PostgreSQL server for one test, and wires to it that can be cut. Both kinds of Rust test use it.

#![allow(dead_code, reason = "each kind of test uses a part")]

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sqlx::{Connection, PgConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// It listens only on a Unix socket, so that no two tests compete for a port. Dropping it stops it.
pub struct Postgres {
    folder: tempfile::TempDir,
    server: Option<Child>,
}

impl Postgres {
    pub async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        if folder.path().metadata().unwrap().uid() == 0 {
            chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut this = Self { folder, server: None };
        let mut create = this.program("initdb");
        create.args(["--no-sync", "--auth=trust", "--username=fleetgate", "--encoding=UTF8", "--no-locale", "data"]);
        let created =
            tokio::process::Command::from(create).output().await.expect("PostgreSQL; `tests/run` installs it");
        assert!(created.status.success(), "{created:?}");
        this.resume().await;
        this
    }

    pub fn url(&self) -> String {
        format!("postgres://fleetgate@localhost/postgres?host={}", self.folder.path().display())
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url()).await.unwrap()
    }

    pub async fn run(&self, sql: &str) {
        sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).execute(&mut self.connect().await).await.unwrap();
    }

    pub async fn lock_out(&self, user: &str) {
        self.run(&format!("ALTER ROLE {user} NOLOGIN")).await;
        self.run(&format!("SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE usename = '{user}'"))
            .await;
    }

    /// It stops at once, and must recover from its log when it resumes.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            assert!(
                Command::new("sh").args(["-c", &format!("kill -QUIT {}", server.id())]).status().unwrap().success()
            );
            server.wait().unwrap();
        }
    }

    pub async fn resume(&mut self) {
        let mut serve = self.program("postgres");
        // No test cuts the power, so nothing is lost without `fsync`.
        serve.args(["-D", "data", "-h", "", "-F", "-c", "shared_buffers=16MB", "-k"]).arg(self.folder.path());
        let url = self.url();
        let server = self.server.insert(serve.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        while PgConnection::connect(&url).await.is_err() {
            assert_eq!(server.try_wait().unwrap(), None, "PostgreSQL did not start");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub async fn wire(&self) -> Wire {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("postgres://fleetgate:pg-s3cret@{}/postgres", listener.local_addr().unwrap());
        let socket = self.folder.path().join(".s.PGSQL.5432");
        let faults = Arc::new(Faults::default());
        let shared = faults.clone();
        let accepting = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, socket.clone(), shared.clone()));
            }
        });
        Wire { url, faults, _accepting: AbortOnDropHandle::new(accepting) }
    }

    fn program(&self, name: &str) -> Command {
        // Debian keeps the server's programs off the path.
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let installed = versions.map(|version| version.path().join("bin").join(name)).filter(|it| it.exists()).max();
        let mut command = Command::new(installed.as_deref().unwrap_or(Path::new(name)));
        let owner = self.folder.path().metadata().unwrap();
        command.uid(owner.uid()).gid(owner.gid()).current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

/// A way to the server over TCP, with faults of its own.
pub struct Wire {
    pub url: String,
    faults: Arc<Faults>,
    _accepting: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Faults {
    is_cut: watch::Sender<bool>,
    next_commit: Mutex<Option<LostCommit>>,
    refuses: Mutex<bool>,
}

/// The connection breaks at the commit of the first transaction that has sent `after`.
#[derive(Clone, Copy)]
pub struct LostCommit {
    pub after: &'static str,
    pub reaches_server: bool,
    /// Whether new connections are refused from then until [`Wire::mend`].
    pub then_refuse: bool,
}

impl Wire {
    /// Nothing passes, and neither end is told.
    pub fn cut(&self) {
        self.faults.is_cut.send_replace(true);
    }

    /// What was held back is delivered late.
    pub fn mend(&self) {
        *self.faults.refuses.lock().unwrap() = false;
        self.faults.is_cut.send_replace(false);
    }

    pub fn lose(&self, commit: LostCommit) {
        *self.faults.next_commit.lock().unwrap() = Some(commit);
    }
}

async fn carry(mut client: TcpStream, socket: PathBuf, faults: Arc<Faults>) -> std::io::Result<()> {
    if *faults.refuses.lock().unwrap() {
        return Ok(());
    }
    client.set_nodelay(true)?;
    let mut server = UnixStream::connect(socket).await?;
    let mut is_cut = faults.is_cut.subscribe();
    let (mut up, mut down) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let mut is_doomed = false;
    loop {
        let (length, is_upward) = tokio::select! {
            length = client.read(&mut up) => (length?, true),
            length = server.read(&mut down) => (length?, false),
        };
        let _ = is_cut.wait_for(|is_cut| !is_cut).await;
        if length == 0 {
            return Ok(());
        }
        if !is_upward {
            client.write_all(&down[..length]).await?;
            continue;
        }
        let sent = String::from_utf8_lossy(&up[..length]);
        is_doomed |= faults.next_commit.lock().unwrap().is_some_and(|lost| sent.contains(lost.after));
        let lost = faults.next_commit.lock().unwrap().take_if(|_| is_doomed && sent.contains("COMMIT"));
        if lost.is_none_or(|lost| lost.reaches_server) {
            server.write_all(&up[..length]).await?;
        }
        if let Some(lost) = lost {
            *faults.refuses.lock().unwrap() = lost.then_refuse;
            return Ok(());
        }
    }
}
