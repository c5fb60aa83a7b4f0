//! Chooses the chunks that a check decodes.

use indexmap::IndexMap;

use super::Held;
use crate::dataset::{DataType, Dataset, Storage};
use crate::filter::Filter;
use crate::grid::{self, Index};
use crate::read::Cells;
use crate::size::MIB;

/// Chunks of each variable in a sample.
pub const SAMPLE_CHUNKS: u64 = 16;
/// Larger chunks are left out of it.
const LARGEST_CHUNK: u64 = 1024 * MIB;

/// Stored cells of each variable that can be decoded, evenly spread from the first input's first to the last's last.
pub fn sample(datasets: &[Dataset]) -> Vec<(Held<'_>, Index)> {
    // For each variable, the copies with the running count of their stored cells.
    let mut variables: IndexMap<&str, Vec<(Held<'_>, u64)>> = IndexMap::new();
    for dataset in datasets {
        for variable in dataset.variables.iter().filter(|it| it.values.is_none() && it.dtype != DataType::String) {
            let cells = Cells::new(dataset, variable);
            let stored = match &variable.storage {
                _ if variable.encoding.filters.iter().any(|filter| matches!(filter, Filter::Unknown(_))) => continue,
                _ if cells.bytes() > LARGEST_CHUNK => continue,
                Storage::Inline | Storage::Unsupported(_) => continue,
                Storage::Chunked(chunks) => chunks.refs.len() as u64,
                _ => grid::volume(&grid::chunk_counts(&variable.shape, &cells.shape)),
            };
            let copies = variables.entry(&variable.path).or_default();
            copies.push(((dataset, variable), copies.last().map_or(0, |last| last.1).saturating_add(stored)));
        }
    }
    let mut sample = Vec::new();
    for copies in variables.values() {
        let total = copies.last().map_or(0, |last| last.1);
        let count = total.min(SAMPLE_CHUNKS);
        for step in 0..count {
            let position = (u128::from(total - 1) * u128::from(step) / u128::from(count - 1).max(1)) as u64;
            let copy = copies.partition_point(|(_, end)| *end <= position);
            let (held @ (dataset, variable), _) = copies[copy];
            let within = position - copy.checked_sub(1).map_or(0, |before| copies[before].1);
            let number = match &variable.storage {
                Storage::Chunked(chunks) => chunks.refs[within as usize].number,
                _ => within,
            };
            let counts = grid::chunk_counts(&variable.shape, &Cells::new(dataset, variable).shape);
            sample.push((held, grid::unravel(number, &counts)));
        }
    }
    sample
}
