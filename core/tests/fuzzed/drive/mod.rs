//! One function for each fuzz target. Each hands any bytes to a parser, and what that accepts to the code behind it.

mod datasets;
mod files;
mod texts;

pub use files::{classic, hdf5, json, parquet};
pub use texts::{address, pasted, recipe, time};
