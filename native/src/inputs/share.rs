//! Makes like files share one copy of what they have in common, so that memory follows what differs.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::Xxh3Default;
use zarrplan_core::dataset::{Attribute, Attributes, Dataset, Storage, Values};
use zarrplan_core::filter::Encoding;

use crate::threads::lock;

/// Every distinct part seen so far.
#[derive(Default)]
pub(super) struct Shared {
    paths: Pool<str>,
    dims: Pool<[String]>,
    attrs: Pool<Attributes>,
    entries: Pool<(String, Attribute)>,
    encodings: Pool<Encoding>,
    values: Pool<Values>,
}

impl Shared {
    /// Swaps the parts of `dataset` for equal ones seen before, and gives back spare capacity.
    pub(super) fn adopt(&self, dataset: &mut Dataset) {
        dataset.groups.shrink_to_fit();
        dataset.variables.shrink_to_fit();
        dataset.groups.iter_mut().for_each(|group| self.share_attrs(&mut group.attrs));
        for variable in &mut dataset.variables {
            self.paths.share(&mut variable.path);
            self.dims.share(&mut variable.dims);
            self.share_attrs(&mut variable.attrs);
            self.encodings.share(&mut variable.encoding);
            variable.values.iter_mut().for_each(|values| self.values.share(values));
            if let Storage::Chunked(chunks) = &mut variable.storage {
                chunks.refs.shrink_to_fit();
            }
        }
    }

    fn share_attrs(&self, attrs: &mut Arc<Attributes>) {
        Arc::make_mut(attrs).entries_mut().iter_mut().for_each(|entry| self.entries.share(entry));
        self.attrs.share(attrs);
    }
}

/// Values by their hash, which is worked out before the lock is taken.
struct Pool<T: ?Sized>(Mutex<HashMap<u64, Arc<T>>>);

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: ?Sized + Hash + Eq> Pool<T> {
    fn share(&self, value: &mut Arc<T>) {
        let mut hasher = Xxh3Default::new();
        value.hash(&mut hasher);
        let hash = hasher.finish();
        let known = lock(&self.0).entry(hash).or_insert_with(|| value.clone()).clone();
        if known == *value {
            *value = known;
        }
    }
}
