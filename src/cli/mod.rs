//! The commands.

mod check;
mod run;
mod signals;
mod state;

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use tracing_subscriber::EnvFilter;

use crate::config::{Database, Environment, Role, Source, may_be_url, parse_address};
use crate::store::Store;

/// A caching gateway between cluster tooling and cloud compute APIs.
#[derive(Parser)]
#[command(name = "fleetgate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How log lines on standard error look.
    #[arg(long, global = true, env = "FLEETGATE_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// What to log: a level such as `debug`, or levels by module such as `warn,fleetgate=debug`.
    #[arg(long, global = true, env = "FLEETGATE_LOG", default_value = "error,fleetgate=info")]
    log: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway.
    Serve(ServeArgs),
    /// Run a gateway on simulated clouds, with sample traffic. Needs no credentials.
    Demo {
        /// The address to serve on.
        #[arg(long, env = "FLEETGATE_LISTEN", default_value = "127.0.0.1:8080", value_parser = parse_address, value_name = "ADDR")]
        listen: SocketAddr,
        #[command(flatten)]
        sim: SimArgs,
        /// Send no sample traffic.
        #[arg(long, env = "FLEETGATE_NO_TRAFFIC", value_parser = clap::builder::BoolishValueParser::new())]
        no_traffic: bool,
    },
    /// Validate the settings, and try one harmless read per permission.
    Check(SettingsArgs),
    /// Run the simulated clouds alone.
    Sim {
        /// The loopback address to serve on.
        #[arg(long, env = "FLEETGATE_LISTEN", default_value = "127.0.0.1:5000", value_parser = parse_address, value_name = "ADDR")]
        listen: SocketAddr,
        #[command(flatten)]
        sim: SimArgs,
    },
    /// Print the OpenAPI document.
    Openapi,
    /// Print a new random token.
    Token,
    /// Copy the database consistently, even while a gateway is using it.
    Backup {
        /// Where to write the copy. It must not exist yet.
        file: PathBuf,
        #[command(flatten)]
        files: SettingsArgs,
    },
    /// Load a backup of any release into an empty database, on SQLite or PostgreSQL.
    Restore {
        /// The backup. It is not changed.
        file: PathBuf,
        /// Taken only to be refused, since clap's own refusal would quote a password.
        #[arg(hide = true)]
        misplaced_target: Option<String>,
        #[command(flatten)]
        files: SettingsArgs,
    },
    /// Rename, carry over or forget what the database holds for a cloud. Stop the gateway first.
    State {
        #[command(subcommand)]
        action: state::StateCommand,
        #[command(flatten)]
        files: SettingsArgs,
    },
    /// Print a completion script for a shell.
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct SimArgs {
    /// How many instances the simulated EC2 has.
    #[arg(long, env = "FLEETGATE_INSTANCES", default_value_t = 2000, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=500_000))]
    instances: u32,
}

#[derive(Args)]
struct SettingsArgs {
    /// The settings file. Without one: a read-only cloud named `aws`, from the standard AWS environment.
    #[arg(long, global = true, env = "FLEETGATE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The SQLite file or the PostgreSQL URL, instead of `database` in the settings.
    // Parsed later, since clap's errors would quote the password.
    #[arg(long, global = true, env = "FLEETGATE_DATABASE", hide_env_values = true, value_name = "PATH|URL")]
    database: Option<OsString>,
}

impl SettingsArgs {
    fn source(self) -> anyhow::Result<Source> {
        let parse = |given: OsString| given.to_str().map_or_else(|| Ok(Database::Sqlite((&given).into())), str::parse);
        Ok(Source { file: self.config, database: self.database.map(parse).transpose()?, ..Source::default() })
    }

    /// The settings are read only if needed, so that broken ones do not prevent a backup.
    fn database(self) -> anyhow::Result<Database> {
        let source = self.source()?;
        match &source.database {
            Some(database) => Ok(database.in_home_of(&Environment::process())),
            None => source.load()?.find_database(&Environment::process()),
        }
    }
}

#[derive(Args)]
struct ServeArgs {
    #[command(flatten)]
    files: SettingsArgs,
    /// The address to serve on, instead of `listen` in the settings.
    #[arg(long, env = "FLEETGATE_LISTEN", value_parser = parse_address, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The role that everyone gets when no clients are configured. Needed to listen beyond loopback without them.
    #[arg(long, env = "FLEETGATE_ANONYMOUS_ROLE", value_name = "ROLE")]
    anonymous_role: Option<Role>,
    /// The IP address at which other replicas reach this one, instead of `replica.address` in the settings.
    #[arg(long, env = "FLEETGATE_REPLICA_ADDRESS", value_name = "IP")]
    replica_address: Option<IpAddr>,
}

impl ServeArgs {
    fn source(self) -> anyhow::Result<Source> {
        let Self { files, listen, anonymous_role, replica_address } = self;
        Ok(Source { listen, anonymous_role, replica_address, ..files.source()? })
    }
}

/// Runs the command line of the `fleetgate` binary.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = start_logging(cli.log_format, &cli.log).and_then(|()| {
        let runtime = tokio::runtime::Runtime::new().context("cannot start threads")?;
        let outcome = runtime.block_on(execute(cli.command));
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            // `eprintln!` would panic if nobody reads it.
            let _ = writeln!(std::io::stderr(), "error: {cause:#}");
            ExitCode::FAILURE
        }
    }
}

async fn execute(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(args) => run::serve(args.source()?).await,
        Command::Demo { listen, sim, no_traffic } => run::demo(listen, sim.instances as usize, !no_traffic).await,
        Command::Check(args) => check::run(args.source()?.load()?).await,
        Command::Sim { listen, sim } => run::sim(listen, sim.instances as usize).await,
        Command::Openapi => print(format_args!("{:#}", crate::api::rest::openapi::document())),
        Command::Token => print(crate::auth::new_token()?),
        Command::Backup { file, files } => {
            require_file(&file)?;
            Store::backup(&files.database()?, &file).await?;
            print(format_args!("Wrote {}", file.display()))
        }
        Command::Restore { file, misplaced_target, files } => {
            ensure!(misplaced_target.is_none(), "name the database to restore into with --database");
            require_file(&file)?;
            let database = files.database()?;
            let rows = Store::restore(&file, &database).await?;
            print(format_args!("Restored {rows} rows into {database}"))
        }
        Command::State { action, files } => state::run(action, &files.database()?).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "fleetgate", &mut script);
            print(String::from_utf8_lossy(&script))
        }
    }
}

fn require_file(file: &Path) -> anyhow::Result<()> {
    ensure!(!may_be_url(&file.to_string_lossy()), "a backup is a file; name the database with --database");
    Ok(())
}

/// Unlike `println!`, this does not panic when the reader of a pipe has left.
fn print(text: impl std::fmt::Display) -> anyhow::Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(anyhow!("cannot write the output: {error}"))
        }
        _ => Ok(()),
    }
}

fn start_logging(format: LogFormat, filter: &str) -> anyhow::Result<()> {
    let filter = EnvFilter::try_new(filter).context("--log is not a filter such as `debug`")?;
    // That layer logs the whole path, into which a token may have slipped.
    let filter = filter.add_directive("tower_http::csrf=off".parse()?);
    let logger =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    match format {
        LogFormat::Text => logger.with_target(false).with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logger.json().flatten_event(true).init(),
    }
    Ok(())
}
