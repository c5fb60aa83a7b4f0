//! Times reads of a stored variable: fetching and decoding every chunk that a box touches.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;
use zarrplan_core::filter::Decoder;
use zarrplan_core::grid::{self, Region};
use zarrplan_core::read::Cells;
use zarrplan_core::size::ByteSize;
use zarrplan_core::source::Open;

use crate::inputs::{self, Reference};
use crate::resources::Resources;
use crate::storage::{Storage, is_remote};

/// What one read took. Counts are means over the places where it was done.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Timing {
    /// The median time.
    pub seconds: f64,
    /// The mean time to open and fetch one chunk.
    pub request_seconds: f64,
    /// Chunks touched.
    pub chunks: f64,
    /// Bytes fetched.
    pub stored_bytes: u64,
    /// Bytes decoded.
    pub bytes: u64,
    /// How many times it was done.
    pub repeats: usize,
    /// Whether time ran out during the first, so that the figures are scaled up from a part of it.
    pub cut_short: bool,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    chunks: u64,
    stored_bytes: u64,
    fetching: Duration,
}

impl Tally {
    fn plus(self, other: Self) -> Self {
        Self {
            chunks: self.chunks + other.chunks,
            stored_bytes: self.stored_bytes + other.stored_bytes,
            fetching: self.fetching + other.fetching,
        }
    }
}

/// One thread's decoder and buffers, kept between reads as a long-lived reader would keep them.
struct Worker {
    decoder: Decoder,
    stored: Vec<u8>,
    decoded: Vec<u8>,
}

thread_local!(static WORKER: std::cell::RefCell<Worker> = Worker { decoder: inputs::decoder(), stored: Vec::new(), decoded: Vec::new() }.into());

/// Reads one variable on a pool of threads.
pub struct Timer<'a> {
    cells: Cells<'a>,
    storage: &'a Storage,
    reference: Reference,
    pool: rayon::ThreadPool,
}

impl<'a> Timer<'a> {
    /// A timer with as many threads as the machine, the storage and the memory budget allow.
    pub fn new(cells: Cells<'a>, storage: &'a Storage, resources: &Resources) -> Result<Self> {
        // A thread holds a chunk as stored, as decoded, and once more between two filters.
        let needed = ByteSize(cells.bytes().saturating_mul(3).max(1));
        let name = &cells.variable.path;
        ensure!(needed.0 <= resources.budget_bytes, "decoding a chunk of `{name}` needs {needed}; raise --memory");
        let location = &cells.dataset.name;
        let wanted = if is_remote(location) { resources.requests_for(location) } else { resources.threads };
        let threads = (resources.budget_bytes / needed.0).min(wanted as u64) as usize;
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
        Ok(Self { cells, storage, reference: Reference::new(storage), pool })
    }

    /// Reads a box of `shape` at up to `repeats` places, which are scattered but the same on every run.
    pub fn time(&self, shape: &[u64], repeats: u32, limit: Duration) -> Result<Timing> {
        let deadline = Instant::now() + limit;
        let (mut times, mut total, mut touched_total, mut cut_short) = (Vec::new(), Tally::default(), 0.0, false);
        for repeat in 0..repeats {
            let place = |(axis, (&len, &read)): (usize, (&u64, &u64))| {
                let start = xxh3_64_with_seed(&repeat.to_le_bytes(), axis as u64) % (len - read + 1);
                start..start + read
            };
            let region: Region = self.cells.variable.shape.iter().zip(shape).enumerate().map(place).collect();
            let touched = grid::touched(&region, &self.cells.shape);
            let count = grid::volume(&grid::extent(&touched));

            let started = Instant::now();
            // The first chunk is always read, so that there is something to scale up from.
            let cells = grid::indices(&touched).enumerate().take_while(|(at, _)| *at == 0 || Instant::now() < deadline);
            let tallies = cells.par_bridge().map(|(_, cell)| WORKER.with_borrow_mut(|worker| self.read(&cell, worker)));
            let tally = self.pool.install(|| tallies.try_reduce(Tally::default, |a, b| Ok(a.plus(b))))?;
            if tally.chunks < count && repeat > 0 {
                break;
            }
            times.push(started.elapsed().as_secs_f64() * count as f64 / tally.chunks as f64);
            (total, cut_short) = (total.plus(tally), tally.chunks < count);
            touched_total += count as f64;
            if Instant::now() >= deadline {
                break;
            }
        }
        times.sort_by(f64::total_cmp);
        let chunks = touched_total / times.len() as f64;
        Ok(Timing {
            seconds: times[times.len() / 2],
            request_seconds: total.fetching.as_secs_f64() / total.chunks as f64,
            chunks,
            stored_bytes: (total.stored_bytes as f64 * chunks / total.chunks as f64) as u64,
            bytes: (chunks * self.cells.bytes() as f64) as u64,
            repeats: times.len(),
            cut_short,
        })
    }

    fn read(&self, cell: &[u64], Worker { decoder, stored, decoded }: &mut Worker) -> Result<Tally> {
        let (cells, started) = (&self.cells, Instant::now());
        decoded.resize(cells.bytes() as usize, 0);
        if cells.is_delegated() {
            self.reference.read(cells, cell, decoded)?;
            return Ok(Tally { chunks: 1, stored_bytes: 0, fetching: started.elapsed() });
        }
        let fetched = cells.locate(cell).map(|range| {
            let file = self.storage.open(&cells.dataset.files[range.file as usize].location);
            file.and_then(|file| range.fetch(&*file, stored, 0)).map_err(|cause| cells.io_error(cell, cause))
        });
        let (len, fetching) = (fetched.transpose()?.unwrap_or(0), started.elapsed());
        cells.decode(cell, &stored[..len], decoder, decoded)?;
        Ok(Tally { chunks: 1, stored_bytes: len as u64, fetching })
    }
}
