//! Keeps several requests in flight, each on a thread that waits for it.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use zarrplan_core::size::MIB;
use zarrplan_core::source::ReadAt;

use crate::threads::joined;

/// Scattered pieces of a header are fetched together up to this far apart, and up to [`SPAN_BYTES`] at once.
const GAP_BYTES: u64 = 128 << 10;
const SPAN_BYTES: u64 = MIB;

/// Maps `items` in order, on up to `threads` threads, this one among them. Stops at an error.
pub fn concurrently<T: Sync, U: Send, E: Send + From<io::Error>>(
    items: &[T],
    threads: usize,
    work: impl Fn(&T) -> Result<U, E> + Sync,
) -> Result<Vec<U>, E> {
    let next = AtomicUsize::new(0);
    let serve = || {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|at| *at < items.len());
        let done = claims.map(|at| (at, work(&items[at]).inspect_err(|_| next.store(items.len(), Ordering::Relaxed))));
        done.collect::<Vec<_>>()
    };
    let mut done = std::thread::scope(|scope| {
        // With fewer threads than asked for, the work still gets done.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, serve).ok();
        let others: Vec<_> = (1..threads.min(items.len())).map_while(spawn).collect();
        let mut done = serve();
        for thread in others {
            done.extend(joined(thread.join()));
        }
        done
    });
    done.sort_unstable_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Runs two pieces of work at once, and gives the error of the first before that of the second.
pub fn both<A: Send, B, E: Send + From<io::Error>>(
    first: impl FnOnce() -> Result<A, E> + Send,
    second: impl FnOnce() -> Result<B, E>,
) -> Result<(A, B), E> {
    std::thread::scope(|scope| {
        let (first, second) = (std::thread::Builder::new().spawn_scoped(scope, first)?, second());
        Ok((joined(first.join())?, second?))
    })
}

/// `file`, answering [`ReadAt::read_ranges`] with merged reads, up to `requests` of them at once.
pub fn batched(file: Arc<dyn ReadAt>, requests: usize) -> Arc<dyn ReadAt> {
    Arc::new(Batched { file, requests })
}

struct Batched {
    file: Arc<dyn ReadAt>,
    requests: usize,
}

impl ReadAt for Batched {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.file.read_at(offset, buffer)
    }

    fn prefers_batches(&self) -> bool {
        true
    }

    fn read_ranges(&self, ranges: &[Range<u64>]) -> io::Result<Vec<Vec<u8>>> {
        let mut spans: Vec<(Range<u64>, Range<usize>)> = Vec::new();
        for (at, range) in ranges.iter().enumerate() {
            match spans.last_mut() {
                Some((span, members))
                    if (span.start..=span.end + GAP_BYTES).contains(&range.start)
                        && range.end <= span.start + SPAN_BYTES =>
                {
                    (span.end, members.end) = (span.end.max(range.end), at + 1);
                }
                _ => spans.push((range.clone(), at..at + 1)),
            }
        }
        let fetched = concurrently(&spans, self.requests, |(span, members)| {
            let bytes = self.file.read_ranges(std::slice::from_ref(span))?.remove(0);
            let piece = |range: &Range<u64>| {
                bytes[(range.start - span.start) as usize..(range.end - span.start) as usize].to_vec()
            };
            io::Result::Ok(ranges[members.clone()].iter().map(piece).collect::<Vec<_>>())
        })?;
        Ok(fetched.into_iter().flatten().collect())
    }
}
