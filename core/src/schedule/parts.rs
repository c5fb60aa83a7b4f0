//! Cuts a conversion into parts for separate processes, from the plan and the number of parts alone.
//!
//! The arrays are laid end to end and shared out by bytes. An array that several parts share is halved again and
//! again, where the fewest source chunks lie on both sides, so a part gets at most one box of objects from it.
//!
//! Where every such cut crosses most source chunks, as when maps become time series, the array is *staged*.
//! The parts first copy it to scratch in *cells*, cut along the source's grain, and then write the store from
//! those cells, cut along the output's.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Job, Target};
use crate::cube::{CubeVariable, Segment};
use crate::dataset::Dataset;
use crate::grid::{self, Index, Layout, Region};
use crate::grow::steps;
use crate::read::Cells;
use crate::size::MIB;

/// Writing a byte to scratch and reading it back costs about this many decodings of a source.
const STAGING_COST: f64 = 1.5;
/// The share by which a part may be larger than the mean, if that spares decoding.
const SLACK: f64 = 0.1;
/// Cuts are tried this many objects to either side of the middle.
const REACH: u64 = 32;
/// Cells grow to the second size, and stop at the first if parts would become uneven.
const CELL_BYTES: Range<u64> = 64 << 10..MIB;
/// The most that one stage should have to hold in memory to make or to use a cell.
const HELD_BYTES: u64 = 1024 * MIB;

/// What one part does of one array.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// The position of the array's job.
    pub array: usize,
    /// A box of indices: of objects, or in the first stage of cells.
    pub indices: Region,
}

impl Share {
    /// The elements that it covers in an array of `shape` whose objects are `object`.
    pub fn region(&self, shape: &[u64], object: &[u64]) -> Region {
        elements(&self.indices, shape, object)
    }

    /// Its objects, as sorted ranges of their C-order numbers.
    pub fn objects(&self, shape: &[u64], object: &[u64]) -> Vec<Range<u64>> {
        steps::objects(&[self.region(shape, object)], shape, object)
    }

    /// It as a target of the engine.
    pub fn target(&self, shape: &[u64], layout: Layout) -> Target {
        Target { objects: self.objects(shape, layout.object()), layout }
    }
}

/// Who does what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    /// Per array, the shape of its cells if it is staged.
    pub cells: Vec<Option<Vec<u64>>>,
    /// Per part, the cells that it copies to scratch.
    pub spills: Vec<Vec<Share>>,
    /// Per part, the objects that it writes.
    pub writes: Vec<Vec<Share>>,
    /// How many times over the parts together decode the sources, as far as the grids tell.
    pub decodings: f64,
}

impl Parts {
    /// Cuts the whole first target of each job into `count` parts.
    pub fn new(datasets: &[Dataset], jobs: &[Job<'_>], count: usize) -> Self {
        let mut arrays: Vec<Array> = jobs.iter().enumerate().map(|(at, job)| Array::new(at, datasets, job)).collect();
        let mut decoded = decoded_by(&arrays, &share_out(&arrays, count), jobs.len());
        let (mut cells, mut staged) = (vec![None; jobs.len()], Vec::new());
        for (array, job) in arrays.iter_mut().zip(jobs).filter(|(_, job)| job.variable.values.is_none()) {
            let (bytes, direct) = (job.variable.bytes() as f64, decoded[array.at]);
            if direct <= (1.0 + STAGING_COST) * bytes {
                continue;
            }
            let cell = array.cell(&job.targets[0].layout.chunks, count);
            let edges = cell.iter().zip(&array.shape).map(|(&cell, &len)| multiples(0..len, 0, cell).collect());
            let stages =
                [Array { object: cell.clone(), ..array.clone() }, Array { edges: edges.collect(), ..array.clone() }];
            let [first, second] = stages.each_ref().map(|stage| {
                let stage = std::slice::from_ref(stage);
                decoded_by(stage, &share_out(stage, count), jobs.len())[array.at]
            });
            if first + STAGING_COST * bytes + (second - bytes) < direct {
                let [first, second] = stages;
                (cells[array.at], *array) = (Some(cell), second);
                staged.push(first);
            }
        }
        let (spills, writes) = (share_out(&staged, count), share_out(&arrays, count));
        decoded = decoded_by(&arrays, &writes, jobs.len());
        let spilled = decoded_by(&staged, &spills, jobs.len());
        staged.iter().for_each(|array| decoded[array.at] = spilled[array.at]);
        let bytes: f64 = jobs.iter().map(|job| job.variable.bytes() as f64).sum();
        Self { cells, spills, writes, decodings: (decoded.iter().sum::<f64>() / bytes).max(1.0) }
    }

    /// How many parts there are.
    pub fn count(&self) -> usize {
        self.writes.len()
    }

    /// Whether any array goes through scratch.
    pub fn is_staged(&self) -> bool {
        self.cells.iter().any(Option::is_some)
    }
}

/// `variable` with only the sources that supply `region`, so that a part's index follows the part's size.
pub fn restricted(variable: &CubeVariable, region: &[Range<u64>]) -> CubeVariable {
    let (mut sources, mut segments, mut numbers) = (Vec::new(), Vec::new(), vec![None; variable.sources.len()]);
    for segment in variable.segments.iter().filter(|it| grid::intersect(&it.region(), region).is_some()) {
        let source = *numbers[segment.source].get_or_insert_with(|| {
            sources.push(variable.sources[segment.source].clone());
            sources.len() - 1
        });
        segments.push(Segment { source, axes: segment.axes.clone() });
    }
    CubeVariable { sources, segments, ..variable.outline() }
}

fn elements(indices: &[Range<u64>], shape: &[u64], object: &[u64]) -> Region {
    (0..shape.len()).map(|at| indices[at].start * object[at]..shape[at].min(indices[at].end * object[at])).collect()
}

/// The ends of `range`, and between them the edges of chunks of `step`, the first of which began `before` earlier.
fn multiples(range: Range<u64>, before: u64, step: u64) -> impl Iterator<Item = u64> {
    let inner =
        (range.start.saturating_add(step - before % step)..range.end).step_by(step.try_into().unwrap_or(usize::MAX));
    [range.start].into_iter().chain(inner).chain([range.end])
}

/// An array to cut.
#[derive(Clone)]
struct Array {
    at: usize,
    shape: Vec<u64>,
    size: u64,
    /// What a part owns whole.
    object: Vec<u64>,
    /// Per axis, the sorted places at which a source chunk starts or ends.
    edges: Vec<Vec<u64>>,
}

/// A part, and the bytes that it should get of an array.
type Claim = (usize, f64);

fn share_out(arrays: &[Array], count: usize) -> Vec<Vec<Share>> {
    let mean = arrays.iter().map(|array| array.bytes(&array.all())).sum::<f64>() / count as f64;
    let (mut shares, mut start) = (vec![Vec::new(); count], 0.0);
    for array in arrays.iter().filter(|array| !array.shape.contains(&0)) {
        let end = start + array.bytes(&array.all());
        let claim = |part: usize| (part, end.min((part + 1) as f64 * mean) - start.max(part as f64 * mean));
        let [first, last] = [start, end].map(|at| ((at / mean) as usize).min(count - 1));
        let mut claims: Vec<Claim> = (first..=last).map(claim).collect();
        // A sliver at either end is not worth a cut.
        let largest = claims.iter().map(|claim| claim.1).fold(f64::MIN, f64::max);
        claims.retain(|claim| claim.1 >= (SLACK * mean).max(array.object_bytes()).min(largest) / 2.0);
        array.halve(array.all(), &claims, mean, &mut shares);
        start = end;
    }
    shares
}

/// The bytes that `shares` decode, by job.
fn decoded_by(arrays: &[Array], shares: &[Vec<Share>], jobs: usize) -> Vec<f64> {
    let mut decoded = vec![0.0; jobs];
    for share in shares.iter().flatten() {
        decoded[share.array] += arrays[arrays.partition_point(|it| it.at < share.array)].decoded(&share.indices);
    }
    decoded
}

impl Array {
    fn new(at: usize, datasets: &[Dataset], Job { variable, targets }: &Job<'_>) -> Self {
        let mut edges: Vec<Vec<u64>> = variable.shape.iter().map(|&len| vec![0, len]).collect();
        let mut previous = vec![None; edges.len()];
        for segment in &variable.segments {
            let (dataset, stored) = variable.sources[segment.source].stored(datasets);
            let cells = Cells::new(dataset, stored);
            for (axis, span) in segment.axes.iter().enumerate() {
                let step = span.source_axis.map_or(u64::MAX, |axis| cells.shape[usize::from(axis)]);
                if previous[axis].replace((*span, step)) != Some((*span, step)) {
                    edges[axis].extend(multiples(span.range(), span.source_start, step));
                }
            }
        }
        for edges in &mut edges {
            edges.sort_unstable();
            edges.dedup();
        }
        let (shape, object) = (variable.shape.clone(), targets[0].layout.object().to_vec());
        Self { at, shape, size: variable.dtype.size() as u64, object, edges }
    }

    fn all(&self) -> Region {
        grid::whole(&grid::chunk_counts(&self.shape, &self.object))
    }

    fn object_bytes(&self) -> f64 {
        self.bytes(&self.shape.iter().map(|_| 0..1).collect())
    }

    fn bytes(&self, indices: &Region) -> f64 {
        grid::volume(&grid::extent(&elements(indices, &self.shape, &self.object))) as f64 * self.size as f64
    }

    /// The bytes of the source chunks that a box of objects touches.
    fn decoded(&self, indices: &Region) -> f64 {
        let widened = |(range, edges): (Range<u64>, &Vec<u64>)| {
            let (first, last) =
                (edges.partition_point(|it| *it <= range.start), edges.partition_point(|it| *it < range.end));
            (edges[last] - edges[first - 1]) as f64
        };
        let lengths = elements(indices, &self.shape, &self.object).into_iter().zip(&self.edges).map(widened);
        lengths.product::<f64>() * self.size as f64
    }

    /// Shares a box among `claims`. `mean` is the bytes of a part over all arrays.
    fn halve(&self, indices: Region, claims: &[Claim], mean: f64, shares: &mut [Vec<Share>]) {
        let mut claimed = vec![0.0];
        claims.iter().for_each(|claim| claimed.push(claimed[claimed.len() - 1] + claim.1));
        let (count, total, bytes) = (claims.len(), claimed[claims.len()], self.bytes(&indices));
        // Whole objects leave some parts this much over the mean in any case.
        let slack = (SLACK * mean).max((mean / self.object_bytes()).ceil() * self.object_bytes() - mean);
        let once = self.decoded(&indices);
        let sides = |axis: usize, at: u64| {
            let mut sides = [indices.clone(), indices.clone()];
            (sides[0][axis].end, sides[1][axis].start) = (at, at);
            sides
        };
        let places = indices.iter().enumerate().filter(|_| count > 1).flat_map(|(axis, range)| {
            let middle = range.start + ((range.end - range.start) as f64 * claimed[count / 2] / total) as u64;
            (middle.saturating_sub(REACH).max(range.start + 1)..range.end.min(middle + REACH)).map(move |at| (axis, at))
        });
        let best = places.flat_map(|(axis, at)| {
            let sides = sides(axis, at);
            let (first, decoded) = (self.bytes(&sides[0]), self.decoded(&sides[0]) + self.decoded(&sides[1]));
            let (near, claimed) = (claimed.partition_point(|it| *it < total * first / bytes), &claimed);
            [near.saturating_sub(1), near].map(|left| {
                let left = left.clamp(1, count - 1);
                let over = ((first - claimed[left]) / left as f64)
                    .max((bytes - first - (total - claimed[left])) / (count - left) as f64);
                // Decoding is about half of the work, so what is decoded twice also makes these parts late.
                let late = over + (decoded - once) / (2 * count) as f64;
                // Being in time comes first, then decoding least, then few levels, and then few files to a part.
                (late.max(slack) as u64, decoded as u64, (2 * left).abs_diff(count), axis, over as i64, at, left)
            })
        });
        if let Some((.., axis, _, at, left)) = best.min() {
            let [first, second] = sides(axis, at);
            self.halve(first, &claims[..left], mean, shares);
            self.halve(second, &claims[left..], mean, shares);
        } else if let Some((part, _)) = claims.iter().rev().max_by(|a, b| a.1.total_cmp(&b.1)) {
            shares[*part].push(Share { array: self.at, indices });
        }
    }

    /// Starts from what a source chunk and an output chunk have in common, and doubles one axis at a time.
    fn cell(&self, chunks: &[u64], count: usize) -> Vec<u64> {
        let usual = |edges: &Vec<u64>| {
            let mut lengths: Vec<u64> = edges.windows(2).map(|pair| pair[1] - pair[0]).collect();
            lengths.sort_unstable();
            lengths[lengths.len() / 2]
        };
        let source: Index = self.edges.iter().map(usual).collect();
        let output: Index = chunks.iter().zip(&self.shape).map(|(chunk, len)| *chunk.min(len)).collect();
        let bytes = |shape: &[u64]| grid::volume(shape).saturating_mul(self.size);
        let even = bytes(&self.shape) / (4 * count as u64);
        let mut cell: Vec<u64> = source.iter().zip(&output).map(|(a, b)| *a.min(b)).collect();
        while bytes(&cell) < CELL_BYTES.end {
            let doubled =
                (0..cell.len()).rev().filter(|&axis| cell[axis] < source[axis].max(output[axis])).map(|axis| {
                    let mut cell = cell.clone();
                    cell[axis] = (2 * cell[axis]).min(source[axis].max(output[axis]));
                    let shorter = if source[axis] < output[axis] { &source } else { &output };
                    (bytes(&shorter.iter().zip(&cell).map(|(a, b)| *a.max(b)).collect::<Index>()), cell)
                });
            let most = if bytes(&cell) < CELL_BYTES.start { HELD_BYTES } else { even.min(HELD_BYTES) };
            match doubled.min_by_key(|(held, _)| *held) {
                Some((held, doubled)) if held <= most => cell = doubled,
                _ => break,
            }
        }
        cell
    }
}
