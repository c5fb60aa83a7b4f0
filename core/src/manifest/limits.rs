//! How large a manifest may be. Each limit is far above what real archives need, and passing one is refused at once.

use super::Problem;
use crate::size::{ByteSize, MIB, limit};

/// References in one manifest, those that `gen` makes included.
pub const REFERENCES: u64 = limit(200_000_000);
/// Levels of arrays and objects in one JSON value.
pub const NESTING: usize = 100;
/// Bytes in a key, a URL or a rendered template.
pub const NAME_BYTES: usize = 16 << 10;
/// Bytes in one value: a metadata document, an inlined chunk or a page of Parquet.
pub const VALUE_BYTES: usize = limit(512 * MIB) as usize;
/// Bytes of metadata and inlined chunks in all.
pub const KEPT_BYTES: u64 = limit(16 << 30);
/// Bytes of paths, each counted once and with [`PATH_OVERHEAD`]. A short `gen` can make any number of them.
pub const PATH_BYTES: u64 = limit(4 << 30);
/// What holding a path costs beside its text.
pub const PATH_OVERHEAD: u64 = 128;
/// Files in a Parquet folder.
pub const PARQUET_FILES: u64 = limit(1_000_000);
/// Bytes of chunks that are re-encoded and inlined because Zarr cannot express how they are stored.
pub const REENCODED_BYTES: u64 = 64 * MIB;
/// Bytes that are decoded to that end.
pub const REDECODED_BYTES: u64 = 512 * MIB;
/// Bytes of chunks that are inlined because they are small.
pub const SMALL_CHUNK_BYTES: u64 = 4 << 30;
/// Compressed input may always expand to this many bytes.
pub const FREE_EXPANSION: u64 = limit(256 * MIB);
/// Past that, it may expand by this factor. References compress about 10 to 1, and deflate can reach 1,000 to 1.
pub const EXPANSION: u64 = 250;

pub(super) fn check_references(count: u64) -> Result<(), Problem> {
    if count <= REFERENCES {
        return Ok(());
    }
    Err(Problem::Limit(format!("it has more than {} million references", REFERENCES / 1_000_000)))
}

pub(super) fn check_expansion(stored: u64, expanded: u64) -> Result<(), Problem> {
    if expanded <= FREE_EXPANSION.max(stored.saturating_mul(EXPANSION)) {
        return Ok(());
    }
    let free = ByteSize(FREE_EXPANSION);
    Err(Problem::Limit(format!("it decompresses to more than {free} and to more than {EXPANSION} times its size")))
}

/// The error for `what` being longer than `limit` bytes.
pub(super) fn too_long(what: &str, limit: u64) -> Problem {
    Problem::Limit(format!("{what} longer than {}", ByteSize(limit)))
}
