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
use zarrplan_core::zarr::metadata::WORK_FOLDER;
use zarrplan_core::zarr::parse::Array;

use crate::storage::{Lock, Store, concurrently, random};
use crate::zarr_store::{ZarrStore, books};

/// Per array, the box of its objects that will change.
pub type Objects = BTreeMap<String, Vec<Range<u64>>>;

/// A claim whose lock is held. Dropping it removes the claim and whatever was staged under it.
pub struct Claim {
    store: Store,
    folder: String,
    name: String,
    arrays: Vec<String>,
    lock: Box<dyn Lock>,
}

impl Claim {
    /// Claims `objects`, once no other run is changing any of them. `note` is told if that means waiting.
    pub fn take(zarr: &ZarrStore, objects: &Objects, note: &dyn Fn(&str)) -> Result<Self> {
        let (store, folder) = (&zarr.store, join_path(&books(&zarr.outline()), "claims"));
        // Any order would do. This one serves those first who came first.
        let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        let mut has_waited = false;
        loop {
            let name = format!("{since:020}-{:016x}", random());
            let claim = Self::hold(store, &folder, &name, objects)?;
            store.put(&format!("{folder}/{name}.json"), &serde_json::to_vec(objects)?)?;
            let names = store.children(&folder)?;
            let others: Vec<&str> =
                names.iter().filter_map(|it| it.strip_suffix(".json")).filter(|it| *it != name).collect();
            let rivals = concurrently(&others, store.requests(), |&other| {
                let bytes = store.get(&format!("{folder}/{other}.json"))?;
                // One that is half written may turn out to claim anything.
                let theirs = bytes.map(|bytes| serde_json::from_slice(&bytes).unwrap_or_else(|_| objects.clone()));
                let meets = |(array, own): (&String, &Vec<Range<u64>>), theirs: &Objects| {
                    theirs.get(array).is_some_and(|theirs| grid::intersect(own, theirs).is_some())
                };
                anyhow::Ok(theirs.filter(|theirs| objects.iter().any(|own| meets(own, theirs))).map(|it| (other, it)))
            })?;
            let rivals: Vec<(&str, Objects)> = rivals.into_iter().flatten().collect();
            if !rivals.is_empty() && !std::mem::replace(&mut has_waited, true) {
                note(&format!("waiting for another run that changes the same objects of {}", store.root()));
            }
            let is_oldest = rivals.iter().all(|(other, _)| *other > name.as_str());
            let claim = is_oldest.then_some(claim);
            for (other, theirs) in &rivals {
                Self::hold(store, &folder, other, theirs)?;
            }
            if let Some(claim) = claim {
                return Ok(claim);
            }
        }
    }

    /// Claims all of a store, so that it can be replaced.
    pub fn take_whole(zarr: &ZarrStore, note: &dyn Fn(&str)) -> Result<Self> {
        let whole = |array: &Array| (array.prefix.clone(), vec![0..u64::MAX; array.variable.shape.len()]);
        Self::take(zarr, &zarr.hierarchy.arrays.iter().map(whole).collect(), note)
    }

    /// Waits until nobody else holds the claim called `name` in `folder`.
    fn hold(store: &Store, folder: &str, name: &str, objects: &Objects) -> Result<Self> {
        let (store, folder) = (store.clone(), folder.to_owned());
        let lock = store.lock(&format!("{folder}/{name}.lock"), true)?;
        Ok(Self { store, folder, name: name.to_owned(), arrays: objects.keys().cloned().collect(), lock })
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
