//! The codecs that we write: those that zarr-python, tensorstore, zarrita, zarrs and GDAL all read.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::filter::Filter;

/// What the user asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Compression {
    /// Try a few codecs on a sample of each variable.
    #[default]
    Auto,
    /// This codec for every variable.
    Fixed(Codec),
}

/// How the chunks of one array are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Codec {
    /// Not at all.
    None,
    /// With zstd at this level.
    Zstd(i32),
    /// With gzip at this level.
    Gzip(u32),
    /// With blosc: its compressor, level and shuffle.
    Blosc(BloscCompressor, u32, Shuffle),
}

impl Codec {
    /// The most decoded bytes that one blosc frame holds.
    pub const BLOSC_LIMIT: u64 = i32::MAX as u64 - 16;

    /// The filter that decodes it.
    pub fn filter(self) -> Option<Filter> {
        match self {
            Self::None => None,
            Self::Zstd(level) => Some(Filter::Zstd(level)),
            Self::Gzip(level) => Some(Filter::Gzip(level)),
            Self::Blosc(compressor, clevel, shuffle) => {
                Some(Filter::Blosc { cname: compressor.name().to_owned(), clevel, shuffle: shuffle as u32 })
            }
        }
    }
}

/// The compressor inside a blosc frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "blosc's own names")]
pub enum BloscCompressor {
    Zstd,
    Lz4,
    Lz4hc,
    Zlib,
    Blosclz,
}

impl BloscCompressor {
    const ALL: [Self; 5] = [Self::Zstd, Self::Lz4, Self::Lz4hc, Self::Zlib, Self::Blosclz];

    /// Its name in metadata and on the command line.
    pub fn name(self) -> &'static str {
        ["zstd", "lz4", "lz4hc", "zlib", "blosclz"][self as usize]
    }
}

/// How blosc regroups elements before compressing. The numbers are blosc's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shuffle {
    /// Not at all.
    None = 0,
    /// By byte.
    Byte = 1,
    /// By bit.
    Bit = 2,
}

impl Shuffle {
    const ALL: [Self; 3] = [Self::None, Self::Byte, Self::Bit];

    /// Its name in Zarr v3 metadata and on the command line.
    pub fn name(self) -> &'static str {
        ["noshuffle", "shuffle", "bitshuffle"][self as usize]
    }
}

/// Text that names no codec.
#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is not a compression; use auto, none, zstd[:1..22], gzip[:0..9] or \
     blosc[:zstd|lz4|lz4hc|zlib|blosclz[:0..9[:shuffle|bitshuffle|noshuffle]]]"
)]
pub struct CompressionError(String);

impl FromStr for Compression {
    type Err = CompressionError;

    /// ```
    /// use zarrplan_core::zarr::Compression;
    /// assert_eq!("blosc:zstd".parse::<Compression>().unwrap().to_string(), "blosc:zstd:1:shuffle");
    /// assert!("zstd:99".parse::<Compression>().is_err());
    /// ```
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let lower = text.to_ascii_lowercase();
        let parts: Vec<&str> = lower.split(':').map(str::trim).collect();
        let part = |at: usize, default| parts.get(at).copied().unwrap_or(default);
        let level = |at, default| part(at, default).parse().ok().filter(|level| *level <= 9u32);
        let codec = || match (parts[0], parts.len()) {
            ("none", 1) => Some(Codec::None),
            ("zstd", ..=2) => part(1, "3").parse().ok().filter(|level| (-7..=22).contains(level)).map(Codec::Zstd),
            ("gzip", ..=2) => level(1, "5").map(Codec::Gzip),
            ("blosc", ..=4) => Some(Codec::Blosc(
                BloscCompressor::ALL.into_iter().find(|it| it.name() == part(1, "zstd"))?,
                level(2, "1")?,
                Shuffle::ALL.into_iter().find(|it| it.name() == part(3, "shuffle"))?,
            )),
            _ => None,
        };
        if parts == ["auto"] { Some(Self::Auto) } else { codec().map(Self::Fixed) }
            .ok_or_else(|| CompressionError(text.to_owned()))
    }
}

impl TryFrom<String> for Compression {
    type Error = CompressionError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Compression> for String {
    fn from(compression: Compression) -> Self {
        compression.to_string()
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Fixed(codec) => codec.fmt(f),
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Zstd(level) => write!(f, "zstd:{level}"),
            Self::Gzip(level) => write!(f, "gzip:{level}"),
            Self::Blosc(compressor, level, shuffle) => {
                write!(f, "blosc:{}:{level}:{}", compressor.name(), shuffle.name())
            }
        }
    }
}
