//! The order in which to read and write so that each source chunk is decoded once and memory stays bounded.
//!
//! A [`Pass`] has two lists. *Loads* decode source chunks into memory; *emits* gather one output chunk each from
//! what is loaded. A load lives from the first emit that needs it to the last, so the peak is known before any I/O.
//!
//! Where that peak is too high, as when maps become time series, an array takes two passes. The first emits
//! *cells*, each the overlap of a block of source chunks and a block of output chunks, to a spill file.
//! The second loads those cells.

mod lane;
pub mod parts;
mod pass;
mod pieces;
mod records;
mod spill;
mod strips;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use lane::Lane;
pub use pass::{Emit, Load, Pass, Slot, Stage};
pub use pieces::{Piece, Pieces, Tiling};
pub use records::Records;
pub use strips::Strips;

use crate::cube::CubeVariable;
use crate::dataset::Dataset;
use crate::grid::{self, Layout};
use crate::size::{ByteSize, MIB};

/// A thread's stack and codec contexts.
const THREAD_BYTES: u64 = 3 * MIB;
/// Loads of this many bytes, waiting for their requests, keep a fast link full. More would only take fresh pages.
const IN_FLIGHT_BYTES: u64 = 256 * MIB;
/// The same for one thread, which decodes this much while a request is answered.
const THREAD_IN_FLIGHT_BYTES: u64 = 48 * MIB;
/// The most stored bytes that neighbouring chunks are merged into for one read.
pub const MERGED_READ_BYTES: u64 = 4 * MIB;
/// How many chunks of a shard, for each thread, may be encoded ahead of their turn to be written.
pub const SHARD_LEAD: usize = 2;

/// One array to write, in one layout or several.
#[derive(Clone, Debug)]
pub struct Job<'a> {
    /// What to write.
    pub variable: &'a CubeVariable,
    /// Where; all are served by one reading of the sources.
    pub targets: Vec<Target>,
}

/// One stored form of an array.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its chunks and shards.
    pub layout: Layout,
    /// The objects to write, as sorted ranges of their C-order numbers.
    pub objects: Vec<Range<u64>>,
}

impl Target {
    /// Every object of an array of this shape.
    pub fn whole(shape: &[u64], layout: Layout) -> Self {
        let all = 0..grid::volume(&grid::chunk_counts(shape, layout.object()));
        Self { layout, objects: vec![all] }
    }

    /// How many objects it writes.
    pub fn object_count(&self) -> u64 {
        self.objects.iter().map(|range| range.end - range.start).sum()
    }
}

/// What a run may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes for the schedule itself and all buffers.
    pub memory: u64,
    /// Threads that compute.
    pub threads: usize,
    /// Further threads that only wait for storage.
    pub requests: usize,
    /// Whether each read is slow to start, so that different files are best read by different threads.
    pub remote: bool,
    /// Whether spill takes memory too.
    pub spill_in_memory: bool,
    /// What each computing thread's codec contexts take beyond those of the usual levels.
    pub context_bytes: u64,
}

/// Passes to run in order. Loads and emits are numbered across all of them.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// The files whose records are sorted before the passes.
    pub records: Vec<Records>,
    /// The passes.
    pub passes: Vec<Pass>,
    /// Threads that compute, lowered to fit.
    pub threads: usize,
    /// Further threads that wait for storage, lowered to fit.
    pub requests: usize,
    /// The most bytes that loads may hold at once: what they need, and room to work ahead.
    pub window: u64,
    /// The most bytes that a thread fetches or encodes at once.
    pub transfer_bytes: u64,
    /// The most bytes in use, `window` included.
    pub memory: u64,
    /// The most decoded bytes in spill at once. Compressed, they take less.
    pub spill_bytes: u64,
}

/// An array cannot be written within the limit, even by one thread.
#[derive(Debug, thiserror::Error)]
#[error("writing `{variable}` needs {needed} for its chunks and their index")]
pub struct TooLittleMemory {
    /// The array that needs the most.
    pub variable: String,
    /// A limit with which it works.
    pub needed: ByteSize,
}

/// The memory that a buffer of `bytes` takes. Sizes are rounded up a little so that buffers can be reused.
pub fn footprint(bytes: u64) -> u64 {
    let step = (bytes.checked_ilog2().map_or(0, |power| 1 << power) / 16).max(4096);
    let rounded = |step| bytes.checked_next_multiple_of(step).unwrap_or(u64::MAX);
    // A huge page that is nearly filled costs one fault in place of hundreds.
    if rounded(2 * MIB) - bytes <= bytes / 16 { rounded(step.max(2 * MIB)) } else { rounded(step) }
}

impl Schedule {
    /// Schedules `jobs` with as many threads as fit, and in one pass where that fits.
    pub fn new(datasets: &[Dataset], jobs: &[Job<'_>], limits: Limits) -> Result<Self, TooLittleMemory> {
        let least = Limits { threads: 1, requests: 0, ..limits };
        let fewer = |it: &Limits| match (it.threads, it.requests) {
            (1, 0) => None,
            (threads, requests) if requests > threads || threads == 1 => Some(Limits { requests: requests / 2, ..*it }),
            (threads, _) => Some(Limits { threads: threads * 3 / 4, ..*it }),
        };
        let mut failed = 0;
        for limits in std::iter::successors(Some(limits), fewer) {
            match Self::within(datasets, jobs, limits) {
                Ok(schedule) => return Ok(schedule),
                Err(job) => failed = job,
            }
        }
        let refuse =
            |needed| Err(TooLittleMemory { variable: jobs[failed].variable.path.clone(), needed: ByteSize(needed) });
        // Trying a limit builds an index, which must not be far larger than the user's limit allows.
        let index = jobs.iter().map(|job| index_bytes(job, &Pieces::of_sources(datasets, job, limits.remote)));
        let index = index.fold(0, u64::saturating_add);
        if index > limits.memory.max(64 * MIB) {
            return refuse(index.saturating_mul(3));
        }
        // Double until it fits, then halve the gap a few times.
        let fits = |memory| Self::within(datasets, jobs, Limits { memory, ..least }).is_ok();
        let (mut low, mut high) = (limits.memory, limits.memory.max(MIB));
        while high < 1 << 46 && !fits(high) {
            (low, high) = (high, high * 2);
        }
        for _ in 0..4 {
            let middle = low.midpoint(high);
            (low, high) = if fits(middle) { (low, middle) } else { (middle, high) };
        }
        refuse(high)
    }

    /// A schedule with exactly the threads of `limits`, or the job that does not fit.
    fn within(datasets: &[Dataset], jobs: &[Job<'_>], limits: Limits) -> Result<Self, usize> {
        let Limits { threads, requests, .. } = limits;
        let mut schedule = Self { threads, requests, ..Self::default() };
        let mut needs = Needs::default();
        let pieces: Vec<Pieces> = jobs.iter().map(|job| Pieces::of_sources(datasets, job, limits.remote)).collect();
        // Every pass's index is held throughout, so room is set aside for those of the jobs to come.
        let indexes: Vec<u64> = jobs.iter().zip(&pieces).map(|(job, pieces)| index_bytes(job, pieces)).collect();
        let mut reserved = indexes.iter().copied().fold(0, u64::saturating_add);
        if reserved > limits.memory {
            return Err((0..jobs.len()).max_by_key(|&at| indexes[at]).unwrap_or(0));
        }
        for (at, (job, pieces)) in jobs.iter().zip(pieces).enumerate() {
            reserved -= indexes[at];
            let room = limits.memory - reserved;
            if job.targets.iter().all(|target| target.object_count() == 0) {
                continue;
            }
            let with = |passes: &[Pass]| passes.iter().fold(needs, |needs, pass| needs.and(pass));
            let fits = |passes: &[Pass]| with(passes).total(limits) <= room;
            let direct = [Pass::direct(at, job, pieces, limits.remote, |pass| fits(std::slice::from_ref(pass)))];
            let passes = if fits(&direct) {
                direct.into()
            } else {
                let [direct] = direct;
                let spare = room.saturating_sub(Needs { loads: 0, ..needs.and(&direct) }.total(limits));
                spill::passes(at, job, direct.pieces, spare, limits.remote, &fits).ok_or(at)?
            };
            needs = with(&passes);
            for pass in passes {
                schedule.push(pass);
            }
        }
        let needed = needs.total(limits);
        let waiting = (2 * requests as u64)
            .saturating_mul(needs.largest_load)
            .min(IN_FLIGHT_BYTES.min(threads as u64 * THREAD_IN_FLIGHT_BYTES));
        let ahead = (2 * threads as u64).saturating_mul(needs.largest_load).saturating_add(waiting);
        let ahead = ahead.min(limits.memory.saturating_sub(needed));
        Ok(Self {
            window: needs.loads + ahead,
            transfer_bytes: needs.transfer(),
            memory: needed + ahead,
            spill_bytes: needs.spill,
            ..schedule
        })
    }

    fn push(&mut self, mut pass: Pass) {
        (pass.first_load, pass.first_emit) = self.counts();
        self.passes.push(pass);
    }

    /// Adds the sorting of records, where that pays, within `room` bytes of further spill. Returns how many it takes.
    pub fn sort_records(&mut self, datasets: &[Dataset], jobs: &[Job<'_>], room: u64) -> u64 {
        self.records = Records::plan(datasets, jobs, &self.passes, room);
        let bytes = self.records.last().map_or(0, Records::end);
        self.spill_bytes += bytes;
        bytes
    }

    /// Its figures, with nothing to run.
    pub fn figures(&self) -> Self {
        Self { records: Vec::new(), passes: Vec::new(), ..*self }
    }

    /// How many loads and how many emits there are.
    pub fn counts(&self) -> (usize, usize) {
        self.passes.last().map_or((0, 0), |it| (it.first_load + it.loads.len(), it.first_emit + it.emits.len()))
    }

    /// The decoded bytes that reach the sink.
    pub fn written_bytes(&self) -> u64 {
        self.passes.iter().filter(|pass| pass.stage != Stage::ToSpill).map(|pass| pass.bytes).sum()
    }

    /// How many times the data of the most demanding array is written: 1, or 2 with spill.
    pub fn depth(&self) -> usize {
        1 + usize::from(self.spill_bytes > 0)
    }
}

/// About the index that one pass over a job takes, known without building it.
fn index_bytes(job: &Job<'_>, pieces: &Pieces) -> u64 {
    let chunks = |target: &Target| {
        let per_object = grid::volume(&grid::chunk_counts(target.layout.object(), &target.layout.chunks));
        target
            .object_count()
            .saturating_mul(per_object)
            .min(grid::volume(&grid::chunk_counts(&job.variable.shape, &target.layout.chunks)))
    };
    let emits = job.targets.iter().map(chunks).fold(0, u64::saturating_add);
    emits.saturating_mul(pass::EMIT_BYTES).saturating_add((pieces.count() as u64).saturating_mul(pass::PIECE_BYTES))
}

/// The most that any pass so far needs of each kind of memory.
#[derive(Clone, Copy, Debug, Default)]
struct Needs {
    index: u64,
    loads: u64,
    largest_load: u64,
    /// One thread's buffers for decoding.
    decoding: u64,
    /// The stored bytes of one read.
    stored: u64,
    chunk: u64,
    /// A cell on its way into strips, which borrows the buffer of the chunk.
    cut_cell: u64,
    shard_chunk: u64,
    spill: u64,
}

impl Needs {
    fn and(self, pass: &Pass) -> Self {
        let is_sharded = pass.lanes.iter().any(|lane| lane.layout.shards.is_some());
        Self {
            index: self.index.saturating_add(pass.index_bytes()),
            loads: self.loads.max(pass.peak),
            largest_load: pass.loads.iter().map(|load| footprint(load.bytes)).fold(self.largest_load, u64::max),
            decoding: self.decoding.max(pass.pieces.decoding_bytes),
            stored: self.stored.max(pass.pieces.stored_bytes),
            chunk: self.chunk.max(pass.largest_emit()),
            cut_cell: self.cut_cell.max(pass.pieces.strips.map_or(0, |_| pass.pieces.cell_bytes)),
            shard_chunk: self.shard_chunk.max(if is_sharded { pass.largest_emit() } else { 0 }),
            spill: self.spill.max(if pass.stage == Stage::ToSpill { pass.bytes } else { 0 }),
        }
    }

    /// A worker's one buffer holds what it fetched or what it encoded, which may be a little over a chunk.
    fn transfer(&self) -> u64 {
        self.stored.max(self.chunk.saturating_add(self.chunk / 64 + (256 << 10)))
    }

    fn total(&self, limits: Limits) -> u64 {
        let (threads, workers) = (limits.threads as u64, (limits.threads + limits.requests) as u64);
        [
            self.index,
            self.loads,
            threads.saturating_mul(THREAD_BYTES + limits.context_bytes),
            threads.saturating_mul(self.decoding.saturating_add(self.chunk.max(self.cut_cell))),
            workers.saturating_mul(self.transfer()),
            (SHARD_LEAD as u64 * threads).saturating_mul(self.shard_chunk),
            if limits.spill_in_memory { self.spill } else { 0 },
        ]
        .into_iter()
        .fold(0, u64::saturating_add)
    }
}
