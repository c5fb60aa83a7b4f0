//! A new store's life: claimed, filled while no reader can open it, and published.
//!
//! Until it is published a store has no metadata, only chunks and a work folder with a lock, the frozen plan and the
//! journal. A folder that is being replaced stays whole meanwhile, because the new store grows beside it.

pub mod claim;
pub mod guard;
pub mod journal;
pub mod manifest;
pub mod objects;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use zarrplan_core::dataset::{Dataset, Format, join_path, split_path};
use zarrplan_core::zarr::metadata::WORK_FOLDER;
use zarrplan_core::zarr::parse;

use self::claim::Claim;
use self::guard::Holds;
use crate::storage::{self, Lock, Storage, Store, both, concurrently};
use crate::terminal;
use crate::zarr_store::ZarrStore;

const PLAN: &str = "plan.json";
/// Marks a store in a bucket that is being emptied for its successor.
const REPLACING: &str = "replacing";
/// The key of the lock that whoever writes to a store holds.
pub const LOCK: &str = ".zarrplan/lock";

/// Where the user wants a store.
#[derive(Clone, Debug)]
pub struct Request {
    /// A path or URL.
    pub location: String,
    /// Whether an existing store may be replaced.
    pub overwrite: bool,
    /// Whether it was given with `-o`, so that it cannot be a glob's last match.
    pub explicit: bool,
}

/// An output that may be written.
pub struct Output {
    request: Request,
    storage: Storage,
    /// Where the store will be.
    pub place: Store,
    /// Where it is written: its place, or a hidden folder beside it.
    pub work: Store,
    holds: Holds,
    is_blank: bool,
    /// A folder that the user made may carry settings, such as Lustre's striping.
    was_absent: bool,
    locks: Vec<Box<dyn Lock>>,
}

/// The hidden folder in which the successor of the store at `location` grows.
pub fn beside(location: &str) -> Option<PathBuf> {
    let path = storage::local_path(location).map(|_| guard::resolved(location))?;
    Some(path.with_file_name(format!(".{}.zarrplan-new", path.file_name()?.to_string_lossy())))
}

/// Where the store at `location` is being written, if it is: beside it while it has a successor, else in place.
pub fn work_of(storage: &Storage, location: &str) -> Result<Store> {
    let successor = beside(location).filter(|path| path.exists());
    Ok(storage.store(&successor.map_or(location.to_owned(), |path| path.to_string_lossy().into_owned()))?)
}

/// The frozen plan in an unfinished store, as stored.
pub fn stored_plan(store: &Store) -> Result<Option<Vec<u8>>> {
    Ok(store.get(&join_path(WORK_FOLDER, PLAN))?)
}

impl Output {
    /// Looks at the place, and refuses it if it is not free. Writes nothing.
    pub fn check(storage: &Storage, request: &Request) -> Result<Self> {
        let place = storage.store(&request.location)?;
        let name = place.root();
        let (is_file, holds) = both(|| Ok(storage.stat(&request.location).is_ok()), || guard::look(&place))?;
        if is_file {
            bail!(
                "{name} is a file, so it cannot be the output, even with --overwrite; name the store last, or with -o OUT"
            );
        }
        if holds == Holds::Nothing && !request.explicit {
            guard::refuse_if_named_as_a_file(name)?;
        }
        // A run killed while it published has left both its metadata and its plan. `refuse_existing` settles that.
        let is_publishing = holds == Holds::Store && stored_plan(&place)?.is_some();
        let work = match &holds {
            Holds::Other(found) => bail!(
                "{name} holds `{found}`, which is no part of a Zarr store, so it is never replaced, even with \
                 --overwrite; name a new or empty folder"
            ),
            Holds::Store if request.overwrite => {
                beside(&request.location).map(|path| storage.store(&path.to_string_lossy())).transpose()?
            }
            Holds::Store if !is_publishing => return Err(exists(name)),
            _ => None,
        };
        Ok(Self {
            request: request.clone(),
            storage: storage.clone(),
            work: work.unwrap_or_else(|| place.clone()),
            place,
            was_absent: storage::local_path(&request.location).is_some_and(|path| !path.exists()),
            is_blank: holds == Holds::Nothing,
            holds,
            locks: Vec::new(),
        })
    }

    /// Refuses to harm these inputs.
    pub fn check_inputs(&self, datasets: &[Dataset]) -> Result<()> {
        let location = &self.request.location;
        let stores: Vec<&str> =
            datasets.iter().filter(|it| matches!(it.format, Format::Zarr(_))).map(|it| it.name.as_str()).collect();
        if let Some(input) = stores.iter().find(|input| guard::resolved(location).starts_with(guard::resolved(input))) {
            bail!("{} is, or is inside, the input {input}; write somewhere else", self.place.root());
        }
        if self.holds != Holds::Nothing {
            guard::refuse_if_it_holds_an_input(location, datasets)?;
        }
        if self.holds == Holds::Store && !self.request.explicit {
            guard::refuse_if_it_may_be_an_input(location, &stores)?;
        }
        Ok(())
    }

    /// Refuses a complete store that the user did not ask to replace.
    pub fn refuse_existing(&self) -> Result<()> {
        if self.holds == Holds::Store && !self.request.overwrite { Err(exists(self.place.root())) } else { Ok(()) }
    }

    fn is_beside(&self) -> bool {
        self.work.root() != self.place.root()
    }

    /// Keeps other runs out until this is dropped.
    pub fn lock(&mut self) -> Result<()> {
        self.locks.push(self.place.lock(LOCK, false)?);
        if self.is_beside() {
            self.locks.push(self.work.lock(LOCK, false)?);
        }
        let (names, own) = both(|| self.work.children(""), || self.work.children(WORK_FOLDER))?;
        self.is_blank = !self.is_beside() && names == [format!("{WORK_FOLDER}/")] && own == [split_path(LOCK).1];
        // Another run may have finished between the look and the lock.
        if !self.is_blank && self.holds != Holds::Store && guard::look(&self.place)? == Holds::Store {
            return Err(exists(self.place.root()));
        }
        Ok(())
    }

    /// Whether nothing was there at the last look, which spares the requests that would find what an earlier run left.
    pub fn is_blank(&self) -> bool {
        self.is_blank
    }

    /// Whether the place's file system takes `a` and `A` for one name. Call it with the lock held.
    pub fn ignores_case(&self) -> bool {
        self.work.local_path().is_some_and(|root| root.join(LOCK.to_uppercase()).exists())
    }

    /// Waits for the region writes that are changing the store that is about to go, whose objects would land in its
    /// successor. Later ones wait in turn, and then find it changed. A store that does not open can have none.
    fn claim_old_store(&self) -> Result<Option<Claim>> {
        let old = ZarrStore::open(&self.storage, &self.request.location, self.place.requests()).ok().flatten();
        old.map(|old| Claim::take_whole(&old, &|note| terminal::note(note))).transpose()
    }

    /// Removes what is there, and freezes `plan`. Of an unfinished store, only the folders in `ours` are removed.
    pub fn start(&self, ours: &[&str], plan: &[u8]) -> Result<()> {
        let (work, marker) = (&self.work, join_path(WORK_FOLDER, REPLACING));
        // The plan is what marks the folder as ours, and a later flush comes before anything relies on it.
        let freeze = || work.put(&join_path(WORK_FOLDER, PLAN), plan);
        if self.is_blank {
            return Ok(freeze()?);
        }
        let _claim;
        if self.holds == Holds::Store && !self.is_beside() {
            _claim = self.claim_old_store()?;
            work.put(&marker, b"")?;
        }
        let everything = self.is_beside() || work.get(&marker)?.is_some();
        let mut names = work.children("")?;
        names.retain(|name| name.trim_end_matches('/') != WORK_FOLDER);
        // The root's metadata goes first, so that no reader opens what is left.
        names.sort_by_key(|name| !guard::is_node(name));
        for name in names {
            match name.strip_suffix('/') {
                Some(folder) if everything || ours.contains(&folder) => work.delete_prefix(folder)?,
                None if everything || parse::is_document(&name) => work.delete(&name)?,
                _ => {}
            }
        }
        for name in &journal::Journal::files(work)? {
            work.delete(&join_path(WORK_FOLDER, name))?;
        }
        freeze()?;
        Ok(work.delete(&marker)?)
    }

    /// Flushes the chunks and then writes the metadata, the last document last, with up to `requests` at once.
    pub fn publish(self, documents: &[(String, Value)], requests: usize) -> Result<()> {
        self.reveal(documents, requests)?;
        self.tidy()
    }

    /// The first half of publishing. The same command can still take the store up afterwards.
    pub fn reveal(&self, documents: &[(String, Value)], requests: usize) -> Result<()> {
        self.work.flush()?;
        let text = |document: &Value| serde_json::to_vec_pretty(document);
        let (nodes, roots) =
            documents.split_at(documents.iter().rposition(|(key, _)| !guard::is_node(key)).map_or(0, |at| at + 1));
        let put = |(key, document): &(String, Value)| anyhow::Ok(self.work.put(key, &text(document)?)?);
        // Nothing opens until the root is written, which waits for both.
        both(|| Ok(self.locks.iter().try_for_each(|lock| lock.check())?), || concurrently(nodes, requests, put))?;
        self.work.flush()?;
        for (key, document) in roots {
            self.work.replace(key, &text(document)?)?;
        }
        Ok(())
    }

    /// The second half: puts the store in its place, and removes the work folder.
    pub fn tidy(mut self) -> Result<()> {
        if self.is_beside() {
            let (new, old) = (Path::new(self.work.root()), guard::resolved(&self.request.location));
            let claim = self.claim_old_store()?;
            exchange(new, &old).with_context(|| format!("cannot move {} to {}", new.display(), old.display()))?;
            drop(claim);
            for name in self.work.children("")?.iter().filter(|name| guard::is_node(name)) {
                self.work.delete(name)?;
            }
            self.work.delete_prefix("")?;
        }
        self.place.delete(&join_path(WORK_FOLDER, PLAN))?;
        self.place.delete_prefix(WORK_FOLDER)?;
        self.locks.clear();
        Ok(())
    }
}

impl Drop for Output {
    /// Takes the lock out of a complete store that was not replaced after all, and out of one never begun.
    fn drop(&mut self) {
        let Some(root) = self.place.local_path().filter(|_| !self.locks.is_empty()) else { return };
        if !root.join(WORK_FOLDER).join(PLAN).exists() {
            _ = fs::remove_file(root.join(LOCK));
            // Each fails unless the folder is empty.
            _ = fs::remove_dir(root.join(WORK_FOLDER));
            if self.was_absent {
                _ = fs::remove_dir(root);
            }
        }
    }
}

fn exists(name: &str) -> anyhow::Error {
    anyhow::anyhow!("{name} exists already; pass --overwrite to replace it, or name another output")
}

/// Swaps two folders: in one step where the system can.
fn exchange(a: &Path, b: &Path) -> std::io::Result<()> {
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    if rustix::fs::renameat_with(rustix::fs::CWD, a, rustix::fs::CWD, b, rustix::fs::RenameFlags::EXCHANGE).is_ok() {
        return Ok(());
    }
    let aside = a.with_extension("zarrplan-old");
    fs::rename(b, &aside)?;
    fs::rename(a, b)?;
    fs::rename(&aside, a)
}
