//! Large buffers, mapped straight from the system so that freeing one lowers resident memory at once.

use std::ops::{Deref, DerefMut};

use anyhow::{Context, Result};
use memmap2::MmapMut;
use zarrplan_core::schedule::footprint;
use zarrplan_core::size::ByteSize;

use crate::storage::concurrently;

const HUGE_PAGE: usize = 2 << 20;
const HUGE_LOAD: usize = 64 << 20;

/// Bytes of no particular content.
#[derive(Default)]
pub(super) struct Buffer {
    map: Option<MmapMut>,
    len: usize,
}

impl Buffer {
    /// A buffer of the [`footprint`] of `bytes`.
    pub fn new(bytes: u64) -> Result<Self> {
        let len = usize::try_from(footprint(bytes))?;
        // Linux aligns a mapping for huge pages if its length is a multiple of theirs. The excess is never touched.
        let map = MmapMut::map_anon(if len >= HUGE_PAGE { len.next_multiple_of(HUGE_PAGE) } else { len })
            .with_context(|| format!("cannot get {} of memory; pass a lower --memory", ByteSize(bytes)))?;
        #[cfg(target_os = "linux")]
        if len >= HUGE_PAGE {
            let whole = len / HUGE_PAGE * HUGE_PAGE;
            // Both are hints, which some kernels decline.
            _ = map.advise_range(memmap2::Advice::HugePage, 0, whole);
            _ = map.advise_range(memmap2::Advice::NoHugePage, whole, map.len() - whole);
        }
        Ok(Self { map: Some(map), len })
    }

    /// As [`Self::new`], for one thread to fill. Getting the pages of a huge buffer can take as long as filling them,
    /// while the other threads have nothing to do, so all `threads` get them first.
    pub fn for_load(bytes: u64, threads: usize) -> Result<Self> {
        let buffer = Self::new(bytes)?;
        if let Some(map) = buffer.map.as_ref().filter(|_| buffer.len >= HUGE_LOAD) {
            let starts = Vec::from_iter((0..buffer.len).step_by(16 * HUGE_PAGE));
            let touch = |&start: &usize| populate(map, start, (buffer.len - start).min(16 * HUGE_PAGE));
            // Where the system cannot, each page comes at its first use.
            _ = concurrently(&starts, threads, touch);
        }
        Ok(buffer)
    }

    /// Its first `bytes` bytes, after growing if need be.
    pub fn resized(&mut self, bytes: u64) -> Result<&mut [u8]> {
        if (self.len as u64) < bytes {
            *self = Self::default();
            *self = Self::new(bytes)?;
        }
        Ok(&mut self[..bytes as usize])
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.map.as_ref().map_or(&[], |map| &map[..self.len])
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.map.as_mut().map_or(&mut [], |map| &mut map[..self.len])
    }
}

#[cfg(target_os = "linux")]
fn populate(map: &MmapMut, start: usize, len: usize) -> std::io::Result<()> {
    map.advise_range(memmap2::Advice::PopulateWrite, start, len)
}

#[cfg(not(target_os = "linux"))]
fn populate(_: &MmapMut, _: usize, _: usize) -> std::io::Result<()> {
    Err(std::io::ErrorKind::Unsupported.into())
}

/// Hands back to the system what scanning and planning have freed, which glibc would keep resident.
pub(super) fn release_freed_memory() {
    crate::inputs::drop_decoder();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only returns free pages of the allocator, and may be called from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}
