//! What the database holds under each cloud name, and whether that name still means the same cloud.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloudIdentity {
    pub provider: String,
    pub region: String,
    /// Known only once the cloud has been asked.
    pub account: Option<String>,
}

impl CloudIdentity {
    /// An account that is not known could be any.
    pub fn could_be(&self, other: &Self) -> bool {
        let accounts = self.account.as_ref().zip(other.account.as_ref());
        self.is_in_region_of(other) && accounts.is_none_or(|(own, other)| own == other)
    }

    fn is_in_region_of(&self, other: &Self) -> bool {
        self.provider == other.provider && self.region == other.region
    }
}

impl fmt::Display for CloudIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.provider, self.region)?;
        if let Some(account) = &self.account {
            write!(f, " (account {})", account.escape_debug())?;
        }
        Ok(())
    }
}

/// Stored state that no read of the cloud can bring back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Irreplaceable {
    Freeze,
    ResourceLimits,
    WriteInDoubt,
    Registration,
    NodeClass,
    Claim,
}

impl Irreplaceable {
    /// Whether it would still make sense in another region or account.
    pub fn is_portable(self) -> bool {
        !matches!(self, Self::WriteInDoubt | Self::Claim)
    }

    fn counted(self, count: u32) -> String {
        let (one, many) = match self {
            Self::ResourceLimits => return "resource limits".to_owned(),
            Self::Freeze => ("freeze", "freezes"),
            Self::WriteInDoubt => ("write in doubt", "writes in doubt"),
            Self::Registration => ("registration", "registrations"),
            Self::NodeClass => ("node class", "node classes"),
            Self::Claim => ("claim", "claims"),
        };
        format!("{count} {}", if count == 1 { one } else { many })
    }
}

#[derive(Clone, Debug)]
pub struct StoredCloud {
    pub name: String,
    /// The first release stored none.
    pub identity: Option<CloudIdentity>,
    /// Each kind that it has, with how many.
    pub irreplaceable: Vec<(Irreplaceable, u32)>,
    pub has_cached_reads: bool,
}

impl StoredCloud {
    /// Whether it has nothing but an identity.
    pub fn is_empty(&self) -> bool {
        !self.has_cached_reads && self.irreplaceable.is_empty()
    }

    /// The `chosen` kinds in words, such as `2 freezes` and `resource limits`.
    pub fn describe(&self, chosen: impl Fn(Irreplaceable) -> bool) -> Vec<String> {
        let kinds = self.irreplaceable.iter().filter(|(kind, _)| chosen(*kind));
        kinds.map(|(kind, count)| kind.counted(*count)).collect()
    }

    pub fn contents(&self) -> String {
        if self.irreplaceable.is_empty() {
            return "cached reads".to_owned();
        }
        self.describe(|_| true).join(", ")
    }
}

/// How the settings differ from what is stored under one name.
#[derive(Clone, Debug)]
pub struct Mismatch<'a> {
    pub stored: &'a StoredCloud,
    pub kind: MismatchKind<'a>,
}

#[derive(Clone, Debug)]
pub enum MismatchKind<'a> {
    /// The name now stands for another provider, region or account.
    Moved { from: &'a CloudIdentity, to: &'a CloudIdentity },
    /// The name is gone, and a name that is new to the database could be the same cloud.
    Renamed { to: &'a str },
    /// The name is gone.
    Orphaned,
}

impl Mismatch<'_> {
    /// Whether serving would silently drop a freeze or a limit, or answer with another cloud's data.
    pub fn prevents_serving(&self) -> bool {
        let has_irreplaceable = !self.stored.irreplaceable.is_empty();
        match self.kind {
            // A new region is noticed at the start, in time to drop the cached reads. A new account
            // in the same region is noticed only after they have been loaded.
            MismatchKind::Moved { from, to } => has_irreplaceable || from.is_in_region_of(to),
            MismatchKind::Renamed { .. } => has_irreplaceable,
            MismatchKind::Orphaned => false,
        }
    }
}

/// Names under which nothing is stored cannot mismatch.
pub fn mismatches<'a>(stored: &'a [StoredCloud], configured: &'a BTreeMap<String, CloudIdentity>) -> Vec<Mismatch<'a>> {
    let in_use = stored.iter().filter(|cloud| !cloud.is_empty());
    let mismatch = |cloud| Some(Mismatch { stored: cloud, kind: compare(cloud, stored, configured)? });
    in_use.filter_map(mismatch).collect()
}

fn compare<'a>(
    cloud: &'a StoredCloud,
    all_stored: &[StoredCloud],
    configured: &'a BTreeMap<String, CloudIdentity>,
) -> Option<MismatchKind<'a>> {
    if let Some(to) = configured.get(&cloud.name) {
        let from = cloud.identity.as_ref()?;
        return (!from.could_be(to)).then_some(MismatchKind::Moved { from, to });
    }
    for (name, identity) in configured {
        let is_new = all_stored.iter().all(|other| other.name != *name);
        if is_new && cloud.identity.as_ref().is_some_and(|own| own.could_be(identity)) {
            return Some(MismatchKind::Renamed { to: name });
        }
    }
    Some(MismatchKind::Orphaned)
}

/// The cause, and the commands that fix it.
impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.stored.name;
        let contents = self.stored.contents();
        match self.kind {
            MismatchKind::Moved { from, to } => {
                write!(f, "cloud `{name}` is now {to}, but the database holds its {contents} from {from}; ")?;
                if !self.prevents_serving() {
                    return write!(f, "a start drops them");
                }
                write!(
                    f,
                    "correct the settings or the credentials, or with the gateway stopped run \
                     `fleetgate state carry-over {name}` or `fleetgate state forget {name}`"
                )
            }
            MismatchKind::Renamed { .. } | MismatchKind::Orphaned => {
                let new_name = if let MismatchKind::Renamed { to } = self.kind { to } else { "NEW-NAME" };
                write!(
                    f,
                    "cloud `{name}` is not in the settings, but the database holds its {contents}; with the gateway \
                     stopped, run `fleetgate state rename {name} {new_name}` if it was renamed, or else \
                     `fleetgate state forget {name}`"
                )
            }
        }
    }
}
