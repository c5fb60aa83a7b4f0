//! Sorts the records of a classic file by variable, so that the file is read once and not once for each.
//!
//! A record holds one step of every record variable. With 200 scalars in it, reading one variable means reading the
//! whole file. So before the passes, such a file is copied to spill in blocks, and within a block each variable's
//! steps lie together: `a1 b1 a2 b2` becomes `a1 a2 b1 b2`.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Job, Pass, Stage};
use crate::copy;
use crate::dataset::{Dataset, Storage};
use crate::read::{GAP_BYTES, Stored};
use crate::size::MIB;

/// The most of a file that one block covers.
const BLOCK_BYTES: u64 = MIB;
/// With records longer than this, a read for each step costs little beside the rest of the file.
const LONGEST_RECORD: u64 = BLOCK_BYTES / 4;
/// Sorting is worth it from this many bytes of reading saved.
const LEAST_SAVING: u64 = 4 * MIB;

/// The records of one file that a run needs, and their place in spill.
#[derive(Clone, Debug)]
pub struct Records {
    /// The position of its dataset.
    pub dataset: usize,
    /// Where in the file the first variable's first needed step lies.
    start: u64,
    stride: u64,
    count: u64,
    /// In the file's order.
    fields: Vec<Field>,
    /// Where it starts in spill.
    place: u64,
}

/// What the passes read of one file's short record variables.
struct Needed {
    stride: u64,
    steps: Range<u64>,
    /// Each variable's offset in the file, and its bytes in a record.
    fields: BTreeMap<u64, u64>,
}

/// One variable's part of a record.
#[derive(Clone, Copy, Debug)]
struct Field {
    /// From the first field.
    offset: u64,
    len: u64,
    /// The lengths of the fields before it.
    before: u64,
}

/// Some records, sorted together.
#[derive(Clone, Debug)]
pub struct Block {
    /// What to read of the file.
    pub source: Range<u64>,
    /// Where to write in spill.
    pub place: u64,
    records: u64,
}

impl Records {
    /// The files that are worth sorting for `passes`, in the order of their datasets, as many as fit in `room` bytes.
    pub fn plan(datasets: &[Dataset], jobs: &[Job<'_>], passes: &[Pass], room: u64) -> Vec<Self> {
        let mut needed: BTreeMap<usize, Needed> = BTreeMap::new();
        for pass in passes.iter().filter(|pass| pass.stage != Stage::FromSpill) {
            for &piece in &pass.order {
                let source = &jobs[pass.job].variable.sources[piece.source as usize];
                let variable = source.stored(datasets).1;
                let Storage::Flat { offset, record_stride: Some(stride) } = variable.storage else { continue };
                let len = variable.bytes() / variable.shape[0];
                if variable.values.is_none() && len <= GAP_BYTES && stride <= LONGEST_RECORD {
                    let own = pass.pieces.held(piece)[0].clone();
                    let first = Needed { stride, steps: own.clone(), fields: BTreeMap::new() };
                    let Needed { steps, fields, .. } = needed.entry(source.dataset).or_insert(first);
                    *steps = steps.start.min(own.start)..steps.end.max(own.end).min(variable.shape[0]);
                    fields.insert(offset, len);
                }
            }
        }
        let (mut all, mut place) = (Vec::new(), 0);
        for (dataset, Needed { stride, steps, fields }) in needed {
            let Some(records) = Self::new(dataset, stride, steps, &fields, place) else { continue };
            if records.is_worth_it() && records.end() <= room {
                place = records.end();
                all.push(records);
            }
        }
        all
    }

    fn new(dataset: usize, stride: u64, steps: Range<u64>, fields: &BTreeMap<u64, u64>, place: u64) -> Option<Self> {
        let (first, mut before) = (*fields.keys().next()?, 0);
        let field = |(offset, &len): (&u64, &u64)| {
            before += len;
            Field { offset: offset - first, len, before: before - len }
        };
        let fields: Vec<Field> = fields.iter().map(field).collect();
        let (start, count) = (first + steps.start * stride, steps.end - steps.start);
        // A damaged header may put its variables anywhere.
        let is_one_record = before <= stride && fields.iter().all(|it| it.offset + it.len <= stride);
        is_one_record.then_some(Self { dataset, start, stride, count, fields, place })
    }

    /// A read of its own costs about as much as copying a gap; writing to spill, about three times a copy.
    fn is_worth_it(&self) -> bool {
        let apart: u64 = self.fields.iter().map(|field| self.stride.min(field.len + GAP_BYTES)).sum();
        apart.saturating_sub(self.stride + 5 * self.width()).saturating_mul(self.count) >= LEAST_SAVING
    }

    /// The bytes of a record that are kept.
    fn width(&self) -> u64 {
        self.fields.last().map_or(0, |last| last.before + last.len)
    }

    fn per_block(&self) -> u64 {
        BLOCK_BYTES / self.stride
    }

    /// Where it ends in spill.
    pub fn end(&self) -> u64 {
        self.place + self.count * self.width()
    }

    /// How many blocks it has.
    pub fn blocks(&self) -> u64 {
        self.count.div_ceil(self.per_block())
    }

    /// One of its blocks.
    pub fn block(&self, number: u64) -> Block {
        let first = number * self.per_block();
        let (records, start) = (self.per_block().min(self.count - first), self.start + first * self.stride);
        let reach = self.fields.iter().map(|it| it.offset + it.len).max().unwrap_or(0);
        let place = self.place + first * self.width();
        Block { source: start..start + (records - 1) * self.stride + reach, place, records }
    }

    /// What to write for `block`, given the bytes of its source.
    pub fn sort(&self, block: &Block, source: &[u8], sorted: &mut Vec<u8>) {
        let count = block.records as usize;
        sorted.resize(count * self.width() as usize, 0);
        for field in &self.fields {
            let (from, to) = (&source[field.offset as usize..], &mut sorted[count * field.before as usize..]);
            copy::pack_rows(count, field.len as usize, from, self.stride as usize, to);
        }
    }

    /// The ranges of spill that together hold `stored`, if it is sorted.
    pub fn locate(&self, stored: &Stored) -> Option<impl Iterator<Item = Range<u64>>> {
        let from_start = stored.offset.checked_sub(self.start)?;
        let field = self.fields[self.fields.binary_search_by_key(&(from_start % self.stride), |it| it.offset).ok()?];
        let (first, per_block) = (from_start / self.stride, self.per_block());
        let end = Some(first + stored.count).filter(|end| *end <= self.count && stored.len == field.len)?;
        Some((first / per_block..end.div_ceil(per_block)).map(move |number| {
            let (start, records) = (number * per_block, per_block.min(self.count - number * per_block));
            let run = self.place + start * self.width() + records * field.before;
            run + (first.max(start) - start) * field.len..run + (end - start).min(records) * field.len
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorted_records_hold_each_variable_s_steps() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..12 {
            let (mut fields, mut end) = (BTreeMap::new(), 100);
            for _ in 0..random.usize(1..40) {
                let len = random.u64(1..300);
                fields.insert(end, len);
                end += len + random.u64(0..2) * 50;
            }
            let (stride, steps) = (end - 100, random.u64(0..50)..random.u64(200..900));
            let file: Vec<u8> = (0..100 + steps.end * stride).map(|at| (at * 31 % 251) as u8).collect();
            let records = Records::new(0, stride, steps.clone(), &fields, 7).unwrap();
            let (mut spill, mut sorted) = (vec![0; 7], Vec::new());
            for block in (0..records.blocks()).map(|number| records.block(number)) {
                records.sort(&block, &file[block.source.start as usize..block.source.end as usize], &mut sorted);
                assert_eq!(block.place, spill.len() as u64);
                spill.extend(&sorted);
            }
            assert_eq!(records.end(), spill.len() as u64);
            for (offset, len) in fields {
                let first = random.u64(steps.clone());
                let count = random.u64(1..=steps.end - first);
                let stored = Stored { file: 0, offset: offset + first * stride, len, count, stride };
                let found = records.locate(&stored).unwrap().flatten().map(|at| spill[at as usize]);
                let runs = (0..count).flat_map(|step| (0..len).map(move |at| stored.offset + step * stride + at));
                assert!(found.eq(runs.map(|at| file[at as usize])));
                assert!(
                    records.locate(&Stored { count: steps.end, offset: stored.offset + stride, ..stored }).is_none()
                );
            }
        }
    }
}
