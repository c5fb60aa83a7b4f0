//! Gathers chunks into shards.

use super::chunks::Job;
use super::search::{Search, Size, even_splits};
use super::{Axis, PlanError};
use crate::cf::roles::Role;
use crate::recipe::Length;
use crate::size::MIB;

/// The most decoded bytes in a planned shard. xarray loads a shard per task.
pub const LARGEST_SHARD: u64 = 256 * MIB;
/// The most chunks in a planned shard. Its index, which every cold read fetches, is then 256 KiB.
const MOST_CHUNKS: u64 = 1 << 14;

impl Job<'_> {
    /// The shards that the recipe spells out, if it names a dimension of this array.
    pub fn given_shards(&self, chunks: &[u64]) -> Result<Option<Vec<u64>>, PlanError> {
        let length = |((axis, &chunk), &grows): ((&Axis, &u64), &bool)| {
            let whole = axis.len.max(1).div_ceil(chunk).saturating_mul(chunk);
            // Where the chunk was clipped to its axis, the user's two numbers are what must agree.
            let typed = self.chunk_length(axis).map_or(chunk, |length| length.on(chunk));
            match self.shard_length(axis) {
                None => Ok(chunk),
                Some(Length::Whole) => Ok(whole),
                Some(Length::Of(shard)) if shard.is_multiple_of(chunk) && grows => Ok(shard),
                Some(Length::Of(shard)) if shard.is_multiple_of(typed) => Ok(shard.min(whole)),
                Some(Length::Of(shard)) if shard >= axis.len && self.chunk_length(axis).is_none() => Ok(whole),
                Some(Length::Of(shard)) => Err(PlanError::ShardNotMultiple {
                    dim: axis.name.clone(),
                    shard,
                    chunk: typed,
                    better: shard.div_ceil(typed).saturating_mul(typed),
                }),
            }
        };
        let named = self.array.axes.iter().any(|axis| self.shard_length(axis).is_some());
        named.then(|| self.array.axes.iter().zip(chunks).zip(&self.grows).map(length).collect()).transpose()
    }

    /// One shard for each step, if a step has several chunks.
    pub fn step_shards(&self, chunks: &[u64]) -> Option<Vec<u64>> {
        let length = |(axis, &chunk): (&Axis, &u64)| match axis.role {
            Role::Time => chunk,
            _ => axis.len.max(1).div_ceil(chunk).saturating_mul(chunk),
        };
        Some(self.array.axes.iter().zip(chunks).map(length).collect()).filter(|shards| shards != chunks)
    }

    /// The shards of which the reads touch fewest, if several chunks fit in one. A growing axis gets one chunk,
    /// so that an append rewrites no more than it would without shards.
    pub fn planned_shards(&self, chunks: &[u64]) -> Option<Vec<u64>> {
        let target = LARGEST_SHARD.min(self.array.bytes_in(chunks).saturating_mul(MOST_CHUNKS));
        let ladder = |((axis, &chunk), &grows): ((&Axis, &u64), &bool)| {
            if grows { vec![chunk] } else { even_splits(axis.len, chunk, chunk.saturating_mul(2 * MOST_CHUNKS)) }
        };
        let ladders = self.array.axes.iter().zip(chunks).zip(&self.grows).map(ladder).collect();
        let search = Search::new(&self.array, ladders, &self.grows, &self.reads, Size::Target(target));
        Some(search.solve(&self.goal(&search)).0).filter(|shards| shards != chunks)
    }
}
