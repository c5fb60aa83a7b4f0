//! Makes files durable with one flush at the end, and keeps that flush short by starting early.

use std::fs::File;
use std::io;
#[cfg(target_os = "linux")]
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

/// Writes from this size on start their way to the disk at once. Smaller ones go faster in one batch at the flush.
const WRITEBACK_BYTES: u64 = 128 << 10;
/// After this many bytes, the disk is asked to empty its own cache, which writeback alone only fills.
const DRAIN_BYTES: u64 = 24 << 20;

/// Sends the last `bytes` written to `file` on their way, without waiting. Failures show in the final flush.
pub(super) fn ahead(file: &File, bytes: u64) {
    static UNDRAINED: AtomicU64 = AtomicU64::new(0);
    static DRAINING: AtomicBool = AtomicBool::new(false);
    if bytes < WRITEBACK_BYTES {
        return;
    }
    start_writeback(file);
    if UNDRAINED.fetch_add(bytes, Ordering::Relaxed) >= DRAIN_BYTES && !DRAINING.swap(true, Ordering::Relaxed) {
        UNDRAINED.store(0, Ordering::Relaxed);
        let drain = |file: File| {
            _ = file.sync_data();
            DRAINING.store(false, Ordering::Relaxed);
        };
        _ = file.try_clone().and_then(|file| std::thread::Builder::new().spawn(move || drain(file)));
    }
}

#[cfg(target_os = "linux")]
fn start_writeback(file: &File) {
    // SAFETY: the descriptor is open. This is only a hint, so its result does not matter.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_file: &File) {}

#[cfg(target_os = "linux")]
pub(super) fn sync_file_system(root: &File) -> io::Result<()> {
    // SAFETY: the descriptor is open.
    if unsafe { libc::syncfs(root.as_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn sync_file_system(root: &File) -> io::Result<()> {
    // SAFETY: it takes no arguments.
    unsafe { libc::sync() };
    root.sync_all()
}
