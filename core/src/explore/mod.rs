//! The web page's state, and what it shows of a manifest or a conversion.
//!
//! Each view is small enough to draw whatever the input's size. They are plain data,
//! since they travel from a worker to the page.

mod address;
pub mod description;
mod files;
mod map;
mod needs;
mod outcome;
mod sizes;
#[cfg(test)]
mod tests;

pub use address::{Query, Tool};
pub use files::{FileLayout, SLICES, file_layouts};
pub use map::{Cell, ChunkMap, MapView};
pub use needs::{Machine, Needs, NeedsError};
pub use outcome::{Faults, Outcome, USUAL_MACHINE, VIEW_KEYS};
use serde::{Deserialize, Serialize};
pub use sizes::Histogram;

use crate::dataset::{Attributes, ChunkRef, DataType};
use crate::manifest::{Array, Manifest, Row, Target};

/// Attributes are cut to this many characters: a history can run to megabytes.
const MAX_ATTRIBUTE: usize = 4000;

/// What a manifest holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    /// What it is called.
    pub name: String,
    /// How it is stored.
    pub form: String,
    /// How many files it points to.
    pub files: u64,
    /// How many references it has.
    pub references: u64,
    /// The bytes that they name.
    pub stored_bytes: u64,
    /// The decoded size of all variables.
    pub bytes: u64,
    /// The path of each group, parents first.
    pub groups: Vec<String>,
    /// Its arrays, in its own order.
    pub variables: Vec<VariableOutline>,
}

/// One array of a manifest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VariableOutline {
    /// Its path.
    pub path: String,
    /// A name per axis.
    pub dims: Vec<String>,
    /// A length per axis.
    pub shape: Vec<u64>,
    /// The type of its elements.
    pub dtype: DataType,
    /// The shape of what one reference names.
    pub chunks: Vec<u64>,
    /// Chunks along each axis.
    pub counts: Vec<u64>,
    /// Its filters and compressor, in the order in which they were applied.
    pub codecs: Vec<String>,
    /// Chunks that have a reference.
    pub stored: u64,
    /// Chunks that have none.
    pub missing: u64,
    /// Its decoded size.
    pub bytes: u64,
    /// The bytes that its references name.
    pub stored_bytes: u64,
    /// Decoded bytes to a stored byte, over the chunks whose size is known.
    pub ratio: Option<f64>,
}

impl Overview {
    /// Sums up `manifest`.
    pub fn new(manifest: &Manifest) -> Self {
        let variables: Vec<_> = manifest.arrays.iter().map(VariableOutline::new).collect();
        let sum = |part: fn(&VariableOutline) -> u64| variables.iter().map(part).fold(0, u64::saturating_add);
        Self {
            name: manifest.name.clone(),
            form: manifest.form.name().to_owned(),
            files: manifest.files.len() as u64,
            references: manifest.references(),
            stored_bytes: sum(|variable| variable.stored_bytes),
            bytes: sum(|variable| variable.bytes),
            groups: manifest.groups.iter().map(|group| group.path.clone()).collect(),
            variables,
        }
    }
}

impl VariableOutline {
    fn new(array: &Array) -> Self {
        let (variable, refs) = (&array.zarr.variable, &array.chunks.refs);
        let add = |(count, bytes): (u64, u64), len| (count + 1, bytes.saturating_add(len));
        let (sized, stored_bytes) = refs.iter().filter_map(known_len).fold((0, 0), add);
        let decoded = array.chunk_bytes().filter(|_| stored_bytes > 0).map(|bytes| bytes as f64 * sized as f64);
        Self {
            path: array.path().to_owned(),
            dims: variable.dims.to_vec(),
            shape: variable.shape.clone(),
            dtype: variable.dtype,
            chunks: array.chunks.shape.clone(),
            counts: array.zarr.object_counts().to_vec(),
            codecs: variable.encoding.filters.iter().map(ToString::to_string).collect(),
            stored: refs.len() as u64,
            missing: array.chunk_count().saturating_sub(refs.len() as u64),
            bytes: variable.bytes(),
            stored_bytes,
            ratio: decoded.map(|decoded| decoded / stored_bytes as f64),
        }
    }
}

/// Each attribute's name and value, as text.
pub fn attribute_texts(attrs: &Attributes) -> Vec<(String, String)> {
    let shortened = |mut text: String| {
        if let Some((end, _)) = text.char_indices().nth(MAX_ATTRIBUTE) {
            text.replace_range(end.., "…");
        }
        text
    };
    attrs.iter().map(|(name, value)| (name.to_owned(), shortened(value.to_string()))).collect()
}

/// One chunk and where it lives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    /// Its key.
    pub key: String,
    /// The path of its array.
    pub variable: String,
    /// Its place in the grid.
    pub index: Vec<u64>,
    /// The first and the last element that it holds along each axis, with the axis's name.
    pub covers: Vec<(String, u64, u64)>,
    /// Where its bytes are.
    pub place: Place,
}

/// A [`Target`] that owns its text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    /// A file, an offset and a length.
    Range(String, u64, u64),
    /// All of a file.
    File(String),
    /// So many bytes in the manifest.
    Inline(u64),
    /// It has no reference.
    Absent,
}

impl From<Row<'_>> for Reference {
    fn from(row: Row<'_>) -> Self {
        let (variable, index) = (&row.array.zarr.variable, row.index());
        let covers = |(axis, (&at, &len)): (usize, (&u64, &u64))| {
            let end = (at + 1).saturating_mul(len).min(variable.shape[axis]);
            (variable.dims[axis].clone(), at * len, end.saturating_sub(1))
        };
        Self {
            key: row.key(),
            variable: row.array.path().to_owned(),
            covers: index.iter().zip(&row.array.chunks.shape).enumerate().map(covers).collect(),
            index: index.to_vec(),
            place: match row.target {
                Target::Range { file, offset, len } => Place::Range(file.location.clone(), offset, len),
                Target::File(file) => Place::File(file.location.clone()),
                Target::Inline(bytes) => Place::Inline(bytes.len() as u64),
                Target::Absent => Place::Absent,
            },
        }
    }
}

fn known_len(chunk: &ChunkRef) -> Option<u64> {
    Some(chunk.len).filter(|&len| len != ChunkRef::WHOLE_FILE)
}
