//! The decisions of a conversion, kept in its unfinished store so that a later run makes the same bytes.

use std::collections::BTreeMap;
use std::hash::Hash;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;
use zarrplan_core::dataset::Dataset;
use zarrplan_core::grid::{self, Layout};
use zarrplan_core::recipe::{Range, Recipe};
use zarrplan_core::zarr::Codec;

use crate::output::{self, Output};
use crate::storage::{self, Store};

/// A frozen plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frozen {
    /// Of the build, the recipe and the inputs. Work is resumed only under the same one.
    pub fingerprint: String,
    /// How many inputs there are.
    pub inputs: usize,
    /// The range of each packed variable.
    pub ranges: BTreeMap<String, Range>,
    /// In the cube's order.
    pub arrays: Vec<FrozenArray>,
}

/// How one array is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FrozenArray {
    /// Its path.
    pub path: String,
    /// Its shape.
    pub shape: Vec<u64>,
    /// Its chunks and shards.
    #[serde(flatten)]
    pub layout: Layout,
    /// Its codec.
    pub codec: Codec,
}

impl FrozenArray {
    /// How many objects it has.
    pub fn objects(&self) -> u64 {
        grid::volume(&grid::chunk_counts(&self.shape, self.layout.object()))
    }
}

impl Frozen {
    /// The plan that an earlier run left in `output`.
    pub fn left_in(output: &Output) -> Result<Option<Self>> {
        if output.is_blank() { Ok(None) } else { Self::read(&output.work) }
    }

    /// The plan in `store`, if it has a readable one.
    pub fn read(store: &Store) -> Result<Option<Self>> {
        let is_sound =
            |it: &FrozenArray| it.layout.object().len() == it.shape.len() && !it.layout.object().contains(&0);
        let frozen = output::stored_plan(store)?.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        Ok(frozen.filter(|frozen| frozen.arrays.iter().all(is_sound)))
    }
}

/// Changes whenever an input is added, moved, resized or touched, the recipe differs, or zarrplan is another version.
pub fn fingerprint(datasets: &[Dataset], recipe: &Recipe) -> Result<String> {
    let mut hasher = recipe_hasher(recipe)?;
    for dataset in datasets {
        storage::absolute(&dataset.name)?.hash(&mut hasher);
        dataset.files.iter().for_each(|file| (file.size, file.modified, &file.etag).hash(&mut hasher));
    }
    Ok(format!("{:032x}", hasher.digest128()))
}

/// A hash begun with zarrplan's version and all of the recipe that bears on what is written.
pub fn recipe_hasher(recipe: &Recipe) -> Result<Xxh3> {
    let (mut hasher, recipe) = (Xxh3::new(), Recipe { cluster: Default::default(), ..recipe.clone() });
    (env!("CARGO_PKG_VERSION"), serde_json::to_string(&recipe)?).hash(&mut hasher);
    Ok(hasher)
}
