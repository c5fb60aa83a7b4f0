//! What an append or a region write holds while it works.

use anyhow::Result;
use zarrplan_core::grid;
use zarrplan_core::grow::steps;
use zarrplan_core::zarr::metadata::WORK_FOLDER;

use super::store::Grown;
use super::{Part, Watch, arrays_of};
use crate::output::LOCK;
use crate::output::claim::{Claim, Objects};
use crate::storage::{Lock, Store};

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

/// Claims the objects that `parts` may change, store by store in the order of their names. Each claim comes with
/// the position of its store.
pub(super) fn take_all(stores: &[Grown], parts: &[Part], watch: &dyn Watch) -> Result<Vec<(usize, Claim)>> {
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
            claims.push((at, Claim::take(&stores[at].zarr, &objects, &|note| watch.note(note))?));
        }
    }
    Ok(claims)
}
