//! Where a variable's stored bytes lie.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// How a variable's data is laid out in its input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Storage {
    /// Only in [`Variable::values`](super::Variable::values): strings, HDF5's compact layout, computed data.
    Inline,
    /// Uncompressed, in C order, in the dataset's first file.
    Flat {
        /// Where the first element lies.
        offset: u64,
        /// For a classic record variable, the bytes from one step of the first axis to the next.
        record_stride: Option<u64>,
    },
    /// On a regular grid. A variable that was never written is a grid with no chunks.
    Chunked(Chunks),
    /// Readable only by a reference reader, best in boxes of this shape.
    Delegated(Vec<u64>),
    /// Not expressible in Zarr, or not readable. The text ends the sentence "the variable ...".
    Unsupported(String),
}

/// A chunk grid and the chunks that were written. Edge chunks are stored at full size.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chunks {
    /// Elements per chunk along each axis. No length is zero.
    pub shape: Vec<u64>,
    /// Sorted by [`ChunkRef::number`].
    pub refs: Vec<ChunkRef>,
    /// The bytes of the chunks whose file is [`ChunkRef::EMBEDDED`].
    #[serde(with = "crate::sharing")]
    pub embedded: Option<Arc<Vec<u8>>>,
    /// The extent that was written, if that is less than the variable's shape. The rest reads as unwritten.
    pub written: Option<Box<[u64]>>,
}

impl Chunks {
    /// The chunk with this C-order number, if it was written.
    pub fn get(&self, number: u64) -> Option<&ChunkRef> {
        let dense = usize::try_from(number).ok().and_then(|at| self.refs.get(at)).filter(|it| it.number == number);
        dense.or_else(|| self.refs.binary_search_by_key(&number, |it| it.number).ok().map(|at| &self.refs[at]))
    }
}

/// One stored chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkRef {
    /// Its C-order number in the grid over the variable's shape.
    pub number: u64,
    /// Where it starts in its file.
    pub offset: u64,
    /// Stored bytes, or [`Self::WHOLE_FILE`].
    pub len: u64,
    /// A position in [`Dataset::files`](super::Dataset::files), or [`Self::EMBEDDED`].
    pub file: u32,
    /// Bit `i` set means that this chunk skipped filter `i`.
    pub filter_mask: u32,
}

impl ChunkRef {
    /// As a length: the chunk is all of its file.
    pub const WHOLE_FILE: u64 = u64::MAX;
    /// As a file: the chunk is in [`Chunks::embedded`].
    pub const EMBEDDED: u32 = u32::MAX;
}
