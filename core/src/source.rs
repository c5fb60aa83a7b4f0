//! The one way in which this crate gets at bytes: reads at an offset, supplied by the caller.

use std::io;
use std::ops::Range;
use std::sync::Arc;

/// A file, an object in a bucket or a blob in the browser.
pub trait ReadAt: Send + Sync {
    /// Length in bytes.
    fn size(&self) -> u64;

    /// Fills all of `buffer` from `offset`. Reaching the end first is an error.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Whether each read is a round trip, so that it pays to gather them for [`Self::read_ranges`].
    fn prefers_batches(&self) -> bool {
        false
    }

    /// The bytes of each range.
    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Vec<u8>>> {
        let read = |range: &Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            self.read_at(range.start, &mut bytes).map(|()| bytes)
        };
        ranges.iter().map(read).collect()
    }
}

impl ReadAt for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let rest = usize::try_from(offset).ok().and_then(|start| self.get(start..));
        let bytes = rest.and_then(|rest| rest.get(..buffer.len())).ok_or(io::ErrorKind::UnexpectedEof)?;
        buffer.copy_from_slice(bytes);
        Ok(())
    }
}

/// Opens the files that a dataset's chunks lie in.
pub trait Open {
    /// Opens the file or object at `location`, a path or a URL.
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadAt>>;
}

/// A file that is open already answers for every location: it is its dataset's only file.
impl Open for Arc<dyn ReadAt> {
    fn open(&self, _location: &str) -> io::Result<Arc<dyn ReadAt>> {
        Ok(Arc::clone(self))
    }
}

/// Reads a range of a source from its start to its end.
pub struct Stream<'a> {
    source: &'a dyn ReadAt,
    left: Range<u64>,
    /// Whether the source has failed, which a decoder would not tell apart from its own errors.
    pub(crate) has_failed: bool,
}

impl<'a> Stream<'a> {
    /// All of `source`, which is asked for `block_bytes` at a time.
    pub fn buffered(source: &'a dyn ReadAt, block_bytes: usize) -> io::BufReader<Self> {
        Self::of_range(source, 0..source.size(), block_bytes)
    }

    pub(crate) fn of_range(source: &'a dyn ReadAt, left: Range<u64>, block_bytes: usize) -> io::BufReader<Self> {
        io::BufReader::with_capacity(block_bytes, Self { source, left, has_failed: false })
    }
}

impl io::Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.left.end - self.left.start).min(buffer.len() as u64) as usize;
        if len > 0 {
            self.source.read_at(self.left.start, &mut buffer[..len]).inspect_err(|_| self.has_failed = true)?;
        }
        self.left.start += len as u64;
        Ok(len)
    }
}
