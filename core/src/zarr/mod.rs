//! The Zarr format: codecs, keys and metadata documents.

mod compression;
pub mod metadata;
mod names;
pub mod parse;

pub use compression::{BloscCompressor, Codec, Compression, CompressionError, Shuffle};

/// Which version of the Zarr format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum ZarrFormat {
    /// Format 2, for zarr-python 2 and older tools. It has no shards.
    V2,
    /// Format 3.
    #[default]
    V3,
}

impl ZarrFormat {
    /// How the chunks of the arrays that we write are named.
    pub fn keys(self) -> parse::ChunkKeys {
        match self {
            Self::V2 => parse::ChunkKeys { prefixed: false, separator: '.' },
            Self::V3 => parse::ChunkKeys { prefixed: true, separator: '/' },
        }
    }
}
