//! Clears the blocks of a transposed store while decoding each side only once.
//!
//! Each element is hashed with its position. The source's hashes are added to their block's sum and the store's are
//! taken away, in any order, so a block that agrees ends at zero. Only the others are compared value by value.
//!
//! Where the store holds other numbers than a source does, they are predicted, and the prediction is judged against
//! the source like a stored value. So a fault in the prediction can cost time, but cannot clear a wrong block.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use zarrplan_core::grid::{self, Index, Region};
use zarrplan_core::recode::Recode;

use super::pair::Pair;
use super::readers::{StoreReader, Worker, share};

/// Those of the `blocks` of this `shape` that may hold a difference.
pub(super) fn suspects(
    pair: &Pair<'_>,
    store: &StoreReader<'_>,
    shape: &[u64],
    blocks: Vec<Region>,
    workers: &mut [Worker],
) -> Result<Vec<Region>> {
    let counts = grid::chunk_counts(pair.shape(), shape);
    let sums: Vec<(AtomicU64, AtomicBool)> = (0..grid::volume(&counts)).map(|_| Default::default()).collect();
    let sum_of = |part: &[Range<u64>]| {
        let block: Index = part.iter().zip(shape).map(|(range, len)| range.start / len).collect();
        &sums[grid::ravel(&block, &counts) as usize]
    };
    let variable = &pair.array.variable;
    let blank = pair.gap.clone().unwrap_or_else(|| variable.dtype.bytes_of(variable.encoding.unwritten));

    share(workers, pair.pieces(&grid::whole(pair.shape())), |worker, piece| {
        let (cells, judge) = &pair.sources[piece.segment.source];
        let (from, to) = (judge.source.packing.clone(), judge.store.packing.clone());
        let recode = (!judge.reads_alike() || judge.store.keep_bits.is_some()).then_some(Recode {
            from,
            to,
            keep_bits: judge.store.keep_bits,
        });
        let (cell, mut wanted, mut predicted) = (worker.source_cell(cells, &piece.cell)?, Vec::new(), Vec::new());
        for block in grid::indices(&grid::touched(&piece.region, shape)) {
            let Some(part) = grid::intersect(&piece.region, &grid::chunk_region(&block, shape)) else { continue };
            pair.gather_source(&piece, cell, &part, &mut wanted);
            let (sum, in_doubt) = sum_of(&part);
            if let Some(recode) = &recode {
                predicted.resize(wanted.len() / judge.source.size() * judge.store.size(), 0);
                match recode.apply(&wanted, &mut predicted).map(|()| judge.compare(&wanted, &predicted)) {
                    Ok(verdict) if verdict.wrong == 0 => pair.findings().note_error(verdict.largest_error),
                    _ => in_doubt.store(true, Relaxed),
                }
            }
            sum.fetch_add(
                digest(if recode.is_some() { &predicted } else { &wanted }, &blank, &part, pair.shape()),
                Relaxed,
            );
        }
        Ok(())
    })?;

    for block in &blocks {
        let session = store.session();
        share(workers, pair.parts(block), |worker, (chunk, part)| {
            let ((sum, in_doubt), mut found) = (sum_of(&part), Vec::new());
            match session(worker, &chunk) {
                Ok(chunk) => {
                    pair.gather_stored(&chunk, &part, &mut found);
                    sum.fetch_sub(digest(&found, &blank, &part, pair.shape()), Relaxed);
                }
                Err(_) => in_doubt.store(true, Relaxed),
            }
            Ok(())
        })?;
    }
    let is_suspect = |block: &Region| sum_of(block).0.load(Relaxed) != 0 || sum_of(block).1.load(Relaxed);
    let (suspects, cleared): (Vec<_>, Vec<_>) = blocks.into_iter().partition(is_suspect);
    pair.findings().compared += cleared.iter().map(|block| pair.covered(block)).sum::<u64>();
    Ok(suspects)
}

/// The sum over the box `part` of an array of this `shape`. Elements equal to `blank` add nothing, as gaps do not.
fn digest(elements: &[u8], blank: &[u8], part: &[Range<u64>], shape: &[u64]) -> u64 {
    let row_digest = match blank.len() {
        1 => row::<1>,
        2 => row::<2>,
        4 => row::<4>,
        _ => row::<8>,
    };
    let (mut index, outer): (Index, _) = (part.iter().map(|range| range.start).collect(), part.len().saturating_sub(1));
    let row_len = part.last().map_or(1, |range| range.end - range.start) as usize;
    elements.chunks(row_len * blank.len()).fold(0, |sum, elements| {
        let start = grid::ravel(&index, shape);
        grid::advance(&mut index[..outer], &part[..outer]);
        sum.wrapping_add(row_digest(elements, blank, start))
    })
}

fn row<const SIZE: usize>(elements: &[u8], blank: &[u8], start: u64) -> u64 {
    let hashes = elements.as_chunks::<SIZE>().0.iter().zip(start..).filter(|(element, _)| element[..] != blank[..SIZE]);
    let hash = |(element, position): (&[u8; SIZE], u64)| {
        let mut bits = [0; 8];
        bits[..SIZE].copy_from_slice(element);
        // SplitMix64, which is one-to-one: a single changed value always changes the sum.
        let mixed = u64::from_le_bytes(bits) ^ (position + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    };
    hashes.map(hash).fold(0, u64::wrapping_add)
}
