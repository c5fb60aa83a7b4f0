//! Hints to the system about a file's cached pages. None waits for the disk, and none can fail in a way that matters.
//!
//! An empty range stands for the rest of the file. Only Linux takes these hints.

#[cfg(target_os = "linux")]
pub use linux::{forget, read_soon, write_out};

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::num::NonZeroU64;
    use std::ops::Range;
    use std::os::fd::AsRawFd;

    use rustix::fs::{Advice, fadvise};

    /// Starts writing `range` to the disk.
    pub fn write_out(file: &File, range: Range<u64>) {
        let (start, len) = (range.start as _, (range.end - range.start) as _);
        // SAFETY: the descriptor is open.
        unsafe { libc::sync_file_range(file.as_raw_fd(), start, len, libc::SYNC_FILE_RANGE_WRITE) };
    }

    /// Starts reading `range` into the cache.
    pub fn read_soon(file: &File, range: Range<u64>) {
        _ = fadvise(file, range.start, NonZeroU64::new(range.end - range.start), Advice::WillNeed);
    }

    /// Lets go of the pages of `range` that are on the disk. Later writes and reads use those pages again, which is
    /// faster than fresh ones and leaves the inputs, and everyone else's files, in the cache.
    pub fn forget(file: &File, range: Range<u64>) {
        _ = fadvise(file, range.start, NonZeroU64::new(range.end - range.start), Advice::DontNeed);
    }
}

#[cfg(not(target_os = "linux"))]
pub use {ignore as forget, ignore as read_soon, ignore as write_out};

/// Takes no hint.
#[cfg(not(target_os = "linux"))]
pub fn ignore(_file: &std::fs::File, _range: std::ops::Range<u64>) {}
