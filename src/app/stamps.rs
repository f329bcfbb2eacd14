//! Tells that files have changed, without reading them.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// `None` for a path that leads to no regular file.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Stamps(BTreeMap<PathBuf, Option<Stamp>>);

/// Of the file that links lead to, since Kubernetes updates a mounted secret by moving a link.
#[derive(Clone, PartialEq, Eq)]
struct Stamp {
    inode: u64,
    bytes: u64,
    /// Unlike the time of modification, no tool can set it back.
    changed_at: (i64, i64),
}

impl Stamps {
    /// Call it before the files are read, so that no change falls between the two.
    pub fn add(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            let stamp = stamp_of(&path);
            self.0.insert(path, stamp);
        }
    }

    /// The same files, as they are now.
    pub fn retaken(&self) -> Self {
        Self(self.0.keys().map(|path| (path.clone(), stamp_of(path))).collect())
    }
}

fn stamp_of(path: &Path) -> Option<Stamp> {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    Some(Stamp { inode: file.ino(), bytes: file.len(), changed_at: (file.ctime(), file.ctime_nsec()) })
}
