//! Keeps two runs from changing one object at the same time, and lets all others work at once.
//!
//! A job may touch thousands of objects, too many for a lock each. It holds one lock of its own instead, publishes
//! beside it the objects that it will change, and then reads the others' claims. Of two that overlap, at least one
//! sees the other and waits for its lock. The younger withdraws its claim while it waits, so no ring of waits forms.
//! Whoever gets a claim's lock knows that its owner has ended or died, and clears up after it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use zarrplan_core::dataset::join_path;
use zarrplan_core::grid;
use zarrplan_core::grow::steps;
use zarrplan_core::zarr::metadata::WORK_FOLDER;

use super::store::Grown;
use super::{Part, Watch, arrays_of};
use crate::output::LOCK;
use crate::storage::{Lock, Store, concurrently, random};

/// Per array, the box of its objects that will change.
type Objects = BTreeMap<String, Vec<Range<u64>>>;

/// The lock that appends and conversions take. It leaves nothing in the store's root for readers to warn of.
pub(super) struct StoreLock(Store, Box<dyn Lock>);

impl StoreLock {
    pub fn take(store: &Store) -> Result<Self> {
        let lock = Self(store.clone(), store.lock(LOCK, false)?);
        if store.local_path().is_some() {
            // A run that was killed while it replaced the root's metadata has left the new copy.
            let is_left = |name: &&String| name.starts_with(WORK_FOLDER) && name.ends_with(".tmp");
            store.children("")?.iter().filter(is_left).try_for_each(|name| store.delete(name))?;
        }
        Ok(lock)
    }

    pub fn check(&self) -> Result<()> {
        Ok(self.1.check()?)
    }
}

impl Drop for StoreLock {
    fn drop(&mut self) {
        if let Some(root) = self.0.local_path() {
            _ = std::fs::remove_file(root.join(LOCK));
            _ = std::fs::remove_dir(root.join(WORK_FOLDER));
        }
    }
}

/// A claim whose lock is held. Dropping it removes the claim and whatever was staged under it.
pub(super) struct Claim {
    /// The position of its store.
    pub position: usize,
    store: Store,
    folder: String,
    name: String,
    arrays: Vec<String>,
    lock: Box<dyn Lock>,
}

impl Claim {
    /// Waits until nobody else holds the claim called `name`.
    fn hold(position: usize, store: &Grown, name: &str, objects: &Objects) -> Result<Self> {
        let (folder, store) = (join_path(&store.books, "claims"), store.zarr.store.clone());
        let lock = store.lock(&format!("{folder}/{name}.lock"), true)?;
        Ok(Self { position, store, folder, name: name.to_owned(), arrays: objects.keys().cloned().collect(), lock })
    }

    /// Where the new objects of the array at `prefix` wait until all are on the disk.
    pub fn staging(&self, prefix: &str) -> String {
        join_path(prefix, &format!("{WORK_FOLDER}-{}", self.name))
    }

    /// Fails if the claim was lost.
    pub fn check(&self) -> Result<()> {
        Ok(self.lock.check()?)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // What cannot be removed now is removed by the next run that meets it.
        let is_local = self.store.local_path().is_some();
        self.arrays.iter().filter(|_| is_local).for_each(|prefix| _ = self.store.delete_prefix(&self.staging(prefix)));
        _ = self.store.delete(&format!("{}/{}.json", self.folder, self.name));
        if is_local {
            _ = self.store.delete(&format!("{}/{}.lock", self.folder, self.name));
        }
    }
}

/// Claims the objects that `parts` may change, store by store in the order of their names.
pub(super) fn take_all(stores: &[Grown], parts: &[Part], watch: &dyn Watch) -> Result<Vec<Claim>> {
    let mut order: Vec<usize> = (0..stores.len()).collect();
    order.sort_by_key(|&at| stores[at].name());
    let mut claims = Vec::new();
    for at in order {
        let arrays = arrays_of(parts, at).into_iter().filter(|fitted| fitted.axis.is_some());
        let touched = arrays.filter_map(|fitted| {
            let array = stores[at].array(fitted);
            Some((array.prefix.clone(), grid::touched(&steps::hull(fitted.changed())?, array.layout.object()).to_vec()))
        });
        let objects: Objects = touched.collect();
        if !objects.is_empty() {
            claims.push(take(at, &stores[at], &objects, watch)?);
        }
    }
    Ok(claims)
}

fn take(position: usize, grown: &Grown, objects: &Objects, watch: &dyn Watch) -> Result<Claim> {
    let store = &grown.zarr.store;
    // Any order would do. This one serves those first who came first.
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
    let mut has_waited = false;
    loop {
        let name = format!("{since:020}-{:016x}", random());
        let claim = Claim::hold(position, grown, &name, objects)?;
        store.put(&format!("{}/{name}.json", claim.folder), &serde_json::to_vec(objects)?)?;
        let names = store.children(&claim.folder)?;
        let others: Vec<&str> =
            names.iter().filter_map(|it| it.strip_suffix(".json")).filter(|it| *it != name).collect();
        let rivals = concurrently(&others, grown.requests, |&other| {
            let bytes = store.get(&format!("{}/{other}.json", claim.folder))?;
            // One that is half written may turn out to claim anything.
            let theirs = bytes.map(|bytes| serde_json::from_slice(&bytes).unwrap_or_else(|_| objects.clone()));
            let meets = |(array, own): (&String, &Vec<Range<u64>>), theirs: &Objects| {
                theirs.get(array).is_some_and(|theirs| grid::intersect(own, theirs).is_some())
            };
            anyhow::Ok(theirs.filter(|theirs| objects.iter().any(|own| meets(own, theirs))).map(|it| (other, it)))
        })?;
        let rivals: Vec<(&str, Objects)> = rivals.into_iter().flatten().collect();
        if !rivals.is_empty() && !std::mem::replace(&mut has_waited, true) {
            watch.note(&format!("waiting for another run that changes the same objects of {}", grown.name()));
        }
        let is_oldest = rivals.iter().all(|(other, _)| *other > name.as_str());
        let claim = is_oldest.then_some(claim);
        for (other, theirs) in &rivals {
            Claim::hold(position, grown, other, theirs)?;
        }
        if let Some(claim) = claim {
            return Ok(claim);
        }
    }
}
