//! The one pipeline that turns a stored chunk into little-endian elements.
//!
//! Its decompressors come from a [`Codecs`]: pure Rust by default, and the fast C libraries in the binary.

mod bytes;
mod codecs;
mod decoder;
mod plugins;
mod stream;
#[cfg(test)]
mod tests;

use std::fmt;

pub use codecs::{Codecs, Portable};
pub use decoder::Decoder;
use serde::{Deserialize, Serialize};

use crate::dataset::Number;

/// How a variable's stored bytes become elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Encoding {
    /// In the order in which they were applied when writing.
    pub filters: Vec<Filter>,
    /// Whether stored elements are big-endian.
    pub big_endian: bool,
    /// Set when the variable is one field of a compound type.
    pub field: Option<Field>,
    /// What cells that were never written read as.
    pub unwritten: Number,
}

impl Default for Encoding {
    fn default() -> Self {
        Self { filters: Vec::new(), big_endian: false, field: None, unwritten: Number::Int(0) }
    }
}

/// Where one field lies in each record of a compound type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// Bytes per record.
    pub record_size: usize,
    /// Where the field starts in a record.
    pub offset: usize,
    /// The field's bytes: one element, or several for a field that is an array.
    pub size: usize,
}

/// One reversible step between elements and stored bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Filter {
    /// Bytes regrouped by their place in an element of this size.
    Shuffle(usize),
    /// A zlib stream, HDF5's "deflate", at this level.
    Zlib(u32),
    /// A gzip stream at this level.
    Gzip(u32),
    /// A zstd frame at this level.
    Zstd(i32),
    /// A blosc frame. The frame describes itself; these are for showing and for manifests.
    Blosc {
        /// The compressor inside.
        cname: String,
        /// Its level.
        clevel: u32,
        /// 0 for none, 1 for bytes, 2 for bits.
        shuffle: u32,
    },
    /// HDF5's Fletcher-32 checksum, appended.
    Fletcher32,
    /// A CRC-32C checksum, appended.
    Crc32c,
    /// h5py's LZF.
    Lzf,
    /// Szip, with HDF5's four client values.
    Szip([u32; 4]),
    /// Any other HDF5 filter that [can be decoded](Self::from_hdf5), by its registered number and client values.
    Hdf5(u16, Vec<u32>),
    /// Float32 elements stored as float16, which this crate has no type for.
    Float16 {
        /// Whether the stored halves are big-endian.
        big_endian: bool,
    },
    /// One that cannot be decoded here, by name.
    Unknown(String),
}

impl Filter {
    /// The filter that HDF5 registers as `id`, for records of `record_size` bytes.
    pub fn from_hdf5(id: u16, name: Option<&str>, values: &[u32], record_size: usize) -> Self {
        const BLOSC_CODECS: [&str; 6] = ["blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd"];
        let value = |at: usize, default: u32| values.get(at).copied().unwrap_or(default);
        match (id, values) {
            (1, _) => Self::Zlib(value(0, 6)),
            (2, _) => Self::Shuffle(values.first().map_or(record_size, |&size| size as usize)),
            (3, _) => Self::Fletcher32,
            (4, &[options, block, bits, line]) => Self::Szip([options, block, bits, line]),
            (32000, _) => Self::Lzf,
            (32001, _) => {
                let cname = BLOSC_CODECS.get(value(6, 0) as usize).unwrap_or(&"unknown");
                Self::Blosc { cname: (*cname).to_owned(), clevel: value(4, 5), shuffle: value(5, 1) }
            }
            (32015, _) => Self::Zstd(value(0, 3) as i32),
            _ if plugins::name(id).is_some() => Self::Hdf5(id, values.to_vec()),
            _ => {
                // Plugins register names such as "H5Z-ZFP-1.1.1 (ZFP-1.0.1); see https://...".
                let name = name.and_then(|name| name.split([';', ' ']).next()).filter(|name| !name.is_empty());
                Self::Unknown(name.map_or_else(|| format!("number {id}"), |name| format!("{name} (number {id})")))
            }
        }
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shuffle(_) => f.write_str("shuffle"),
            Self::Zlib(level) => write!(f, "deflate:{level}"),
            Self::Gzip(level) => write!(f, "gzip:{level}"),
            Self::Zstd(level) => write!(f, "zstd:{level}"),
            Self::Blosc { cname, clevel, shuffle } => {
                let shuffle = ["noshuffle", "shuffle", "bitshuffle"].get(*shuffle as usize).unwrap_or(&"shuffle");
                write!(f, "blosc:{cname}:{clevel}:{shuffle}")
            }
            Self::Fletcher32 => f.write_str("fletcher32"),
            Self::Crc32c => f.write_str("crc32c"),
            Self::Lzf => f.write_str("lzf"),
            Self::Szip(_) => f.write_str("szip"),
            Self::Hdf5(id, _) => f.write_str(plugins::name(*id).unwrap_or("unknown")),
            Self::Float16 { .. } => f.write_str("float16"),
            Self::Unknown(name) => f.write_str(name),
        }
    }
}

/// Why a chunk could not be decoded.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FilterError(pub String);

impl FilterError {
    /// A stream of this format that does not decode, or decodes to more than a chunk.
    pub fn damaged(format: &str) -> Self {
        Self(format!("its {format} stream is damaged or too long"))
    }
}
