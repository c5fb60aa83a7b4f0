//! The index of a shard: <https://zarr-specs.readthedocs.io/en/latest/v3/codecs/sharding-indexed/>.

use std::ops::Range;

use super::ParseError;

/// How the shards of one array list their chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShardIndex {
    /// Chunks in a shard, also past the array's edge.
    pub chunks: u64,
    /// Whether the index comes before the chunks.
    pub at_start: bool,
    /// Whether a CRC-32C follows it.
    pub checksum: bool,
    /// Whether its numbers are big-endian.
    pub big_endian: bool,
}

impl ShardIndex {
    /// The index's length.
    pub fn bytes(self) -> u64 {
        self.chunks.saturating_mul(16).saturating_add(if self.checksum { 4 } else { 0 })
    }

    /// Where the index lies in a shard of `size` bytes.
    pub fn range(self, size: u64) -> Result<Range<u64>, ParseError> {
        let rest = size.checked_sub(self.bytes()).ok_or("it is shorter than its index")?;
        Ok(if self.at_start { 0..self.bytes() } else { rest..size })
    }

    /// The bytes of each chunk of a shard of `size` bytes, in C order; `None` for one that is left out.
    pub fn parse(self, index: &[u8], size: u64) -> Result<Vec<Option<Range<u64>>>, ParseError> {
        if index.len() as u64 != self.bytes() {
            return Err("its index has the wrong length".into());
        }
        let (pairs, checksum) = index.as_chunks::<16>();
        if self.checksum && crc32c::crc32c(pairs.as_flattened()).to_le_bytes() != checksum {
            return Err("its index does not match its checksum".into());
        }
        let read = if self.big_endian { u64::from_be_bytes } else { u64::from_le_bytes };
        let entry = |pair: &[u8; 16]| {
            let words = pair.as_chunks::<8>().0;
            let (offset, len) = (read(words[0]), read(words[1]));
            if (offset, len) == (u64::MAX, u64::MAX) {
                return Ok(None);
            }
            let end = offset.checked_add(len).filter(|end| *end <= size).ok_or("its index points past its end")?;
            Ok(Some(offset..end))
        };
        pairs.iter().map(entry).collect()
    }
}
