//! Where a cell's bytes lie in its file, and how they are fetched in few reads.

use std::io;
use std::ops::Range;

use super::SLAB_BYTES;
use crate::dataset::ChunkRef;
use crate::source::ReadAt;

/// Reading through a gap of up to this many bytes is cheaper than another read.
pub(crate) const GAP_BYTES: u64 = 16 << 10;

/// The stored bytes of one cell: `count` runs of `len` bytes, `stride` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    /// A position in [`Dataset::files`](crate::dataset::Dataset::files).
    pub file: u32,
    /// Where the first run starts.
    pub offset: u64,
    /// Bytes in a run, or [`ChunkRef::WHOLE_FILE`].
    pub len: u64,
    /// More than one only for a slab of a record variable.
    pub count: u64,
    /// Bytes from one run to the next.
    pub stride: u64,
}

impl Stored {
    /// The ranges that [`Self::fetch`] reads one by one. None where it reads through the gaps between runs.
    pub fn separate_runs(self) -> impl Iterator<Item = Range<u64>> {
        let separate = self.count == 1 || self.stride.saturating_sub(self.len) > GAP_BYTES;
        let starts = (0..if separate { self.count } else { 0 }).map(move |run| self.offset + run * self.stride);
        starts.map(move |start| start..start.saturating_add(self.len))
    }

    /// Reads the runs, one after another, into `buffer` from `at`, and returns where they end there.
    /// The buffer grows as needed and never shrinks, so reusing it costs nothing.
    pub fn fetch(&self, source: &dyn ReadAt, buffer: &mut Vec<u8>, at: usize) -> io::Result<usize> {
        let len = if self.len == ChunkRef::WHOLE_FILE { source.size() } else { self.len };
        let span = |runs: u64| (runs - 1).saturating_mul(self.stride).saturating_add(len);
        if self.offset.saturating_add(span(self.count)) > source.size() {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "its data reaches past the end of the file"));
        }
        let close = self.stride.saturating_sub(len) <= GAP_BYTES;
        let per_read = if close { (SLAB_BYTES / self.stride.max(1)).max(1) } else { 1 };
        let mut end = at;
        for first in (0..self.count).step_by(per_read as usize) {
            let runs = per_read.min(self.count - first);
            let read_end = end + usize::try_from(span(runs)).map_err(io::Error::other)?;
            buffer.resize(buffer.len().max(read_end), 0);
            source.read_at(self.offset + first * self.stride, &mut buffer[end..read_end])?;
            let (start, len, stride) = (end, len as usize, self.stride as usize);
            for run in 1..runs as usize {
                buffer.copy_within(start + run * stride..start + run * stride + len, start + run * len);
            }
            end += runs as usize * len;
        }
        Ok(end)
    }
}
