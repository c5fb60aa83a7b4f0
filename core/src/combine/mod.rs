//! Joins datasets into a cube by their coordinates.

mod options;

pub use options::{OnOverlap, Options};
