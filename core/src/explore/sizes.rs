//! How the stored sizes of a variable's chunks are spread.

use serde::{Deserialize, Serialize};

use super::known_len;
use crate::dataset::ChunkRef;

const MAX_BINS: u64 = 40;

/// Counts of chunks in bins of equal width.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram {
    /// The smallest size, where the first bin starts.
    pub least: u64,
    /// The largest size.
    pub most: u64,
    /// Bytes that a bin spans.
    pub width: u64,
    /// Chunks in each bin. Empty if no size is known.
    pub counts: Vec<u64>,
}

impl Histogram {
    /// Counts the chunks whose size is known.
    pub fn new(refs: &[ChunkRef]) -> Self {
        let sizes = || refs.iter().filter_map(known_len);
        let (Some(least), Some(most)) = (sizes().min(), sizes().max()) else { return Self::default() };
        let width = (most - least) / MAX_BINS + 1;
        let mut counts = vec![0; ((most - least) / width + 1) as usize];
        sizes().for_each(|size| counts[((size - least) / width) as usize] += 1);
        Self { least, most, width, counts }
    }

    /// The smallest and the largest size that fall in a bin.
    pub fn bin(&self, at: usize) -> (u64, u64) {
        let start = self.least + at as u64 * self.width;
        (start, start.saturating_add(self.width - 1).min(self.most))
    }
}
