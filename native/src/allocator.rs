//! The system's allocator, asking for huge pages for large blocks.
//!
//! A long coordinate, a large chunk table or the scratch space of a huge chunk would otherwise take a page fault for
//! every 4 KiB, which costs more than filling it does.

use std::alloc::{GlobalAlloc, Layout, System};

/// A block of this size holds a whole huge page wherever it starts. None reaches past the block's ends.
const LARGE_BYTES: usize = 4 << 20;

pub struct HugePages;

fn advised(block: *mut u8, bytes: usize) -> *mut u8 {
    #[cfg(target_os = "linux")]
    if bytes >= LARGE_BYTES && !block.is_null() {
        // All of its pages, so that the mapping stays in one piece and can grow without a copy.
        // SAFETY: the pages are mapped, and this hint does not change what they hold. Some kernels decline it.
        unsafe {
            let before = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(block.wrapping_sub(before).cast(), before + bytes, libc::MADV_HUGEPAGE);
        }
    }
    block
}

// SAFETY: every call is passed to `System` unchanged, and every result back.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above.
        advised(unsafe { System.realloc(block, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
