//! zarrio's formula for chunks, for people who must match stores that it made.

use super::Array;
use crate::cf::roles::Role;
use crate::recipe::AccessPattern;
use crate::size::MIB;

/// zarrio's target when none is given.
pub(super) const DEFAULT_TARGET: u64 = 50 * MIB;

/// The chunks that zarrio 0.1.4 gives `array`.
pub(super) fn chunks(array: &Array, pattern: AccessPattern, target: u64) -> Vec<u64> {
    let elements = target as f64 / array.dtype.size() as f64;
    // zarrio takes roots in floating point, so that the cube root of 262,144 is 63. `libm` does so alike everywhere.
    let root = |volume: f64, axes: usize| libm::pow(volume, 1.0 / axes as f64) as u64;
    let rank = array.axes.len();
    let (time, other) = match array.axes.iter().find(|axis| axis.role == Role::Time) {
        _ if rank <= 1 => (elements as u64, elements as u64),
        None if pattern == AccessPattern::Spatial => (0, root(elements, rank).clamp(30, 100)),
        None => (0, root(elements, rank).clamp(10, 50)),
        Some(axis) => {
            let (time, least) = match pattern {
                AccessPattern::Temporal => ((axis.len / 10).clamp(10, 100), 10),
                AccessPattern::Spatial => ((axis.len / 50).clamp(5, 20), 50),
                _ => ((axis.len / 20).clamp(10, 50), 30),
            };
            (time, root(elements / time as f64, rank - 1).max(least))
        }
    };
    array.axes.iter().map(|axis| if axis.role == Role::Time { time } else { other }.min(axis.len).max(1)).collect()
}
