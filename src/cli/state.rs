//! `fleetgate state`: repairs the database when a cloud's name, region or account has changed.

use anyhow::{Context, anyhow, bail, ensure};
use clap::{Args, Subcommand};

use super::print;
use crate::clock::Clock;
use crate::config::Database;
use crate::model::stored_cloud::{Irreplaceable, StoredCloud};
use crate::store::{Store, StoreError};
use crate::text::quoted;

#[derive(Subcommand)]
pub enum StateCommand {
    /// Move everything that is stored for a cloud to its new name.
    Rename { old: String, new: String },
    /// Keep a cloud's freezes, limits, registrations and node classes for another region or account, and drop the rest.
    CarryOver(DropArgs),
    /// Drop everything that is stored for a cloud, apart from its operations.
    Forget(DropArgs),
}

#[derive(Args)]
pub struct DropArgs {
    /// The cloud's name.
    cloud: String,
    /// Do it. Without this, only show what would be kept and dropped.
    #[arg(long)]
    yes: bool,
}

pub async fn run(command: StateCommand, database: &Database) -> anyhow::Result<()> {
    let now = Clock::default().now();
    let clouds = Store::peek_at_clouds(database, now).await?;
    let find = |name: &str| {
        clouds.iter().find(|cloud| cloud.name == name).ok_or_else(|| {
            let name = quoted(name);
            anyhow!(
                "{database} holds nothing for a cloud {name}; name the gateway's database with --config or --database"
            )
        })
    };
    match command {
        StateCommand::Rename { old, new } => {
            let contents = find(&old)?.contents();
            if old == new {
                bail!("the new name is the same as the old");
            }
            if let Some(taken) = find(&new).ok().filter(|cloud| !cloud.irreplaceable.is_empty()) {
                let advice = format!("`fleetgate state forget {new}` makes room");
                bail!("`{new}` has {} of its own; {advice}", taken.contents());
            }
            change(database, async |store| store.rename_cloud(&old, &new).await).await?;
            print(format_args!("Moved from `{old}` to `{new}`: {contents}"))
        }
        StateCommand::CarryOver(DropArgs { cloud, yes }) => {
            confirm(find(&cloud)?, Irreplaceable::is_portable, yes)?;
            change(database, async |store| store.carry_cloud_over(&cloud, now).await).await?;
            print("Done.")
        }
        StateCommand::Forget(DropArgs { cloud, yes }) => {
            confirm(find(&cloud)?, |_| false, yes)?;
            change(database, async |store| store.forget_cloud(&cloud, now).await).await?;
            print("Done.")
        }
    }
}

/// Shows what would be kept and dropped, and fails unless the user has agreed.
fn confirm(cloud: &StoredCloud, keeps: fn(Irreplaceable) -> bool, yes: bool) -> anyhow::Result<()> {
    let list = |mut kinds: Vec<String>, always: &str| {
        kinds.push(always.to_owned());
        kinds.join(", ")
    };
    print(format_args!("Keeps: {}", list(cloud.describe(keeps), "the record of operations")))?;
    print(format_args!("Drops: {}", list(cloud.describe(|kind| !keeps(kind)), "cached reads")))?;
    if cloud.irreplaceable.iter().any(|(kind, _)| *kind == Irreplaceable::WriteInDoubt) {
        print("A write in doubt then stays `unknown` for good. To settle it, first start with the earlier settings.")?;
    }
    ensure!(yes, "nothing was changed; add --yes to go ahead");
    Ok(())
}

/// This is refused while a gateway is using it.
async fn change(database: &Database, change: impl AsyncFnOnce(&Store) -> Result<(), StoreError>) -> anyhow::Result<()> {
    let store = Store::open_alone(database).await?;
    let changed = change(&store).await;
    store.close().await;
    changed.with_context(|| format!("cannot change the database {database}"))
}
