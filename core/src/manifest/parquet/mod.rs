//! The Parquet layout: a folder with `.zmetadata` and, for each array, `refs.0.parq`, `refs.1.parq` and so on.
//!
//! Chunks are numbered in C order. With a `record_size` of 100, chunk 250 is row 50 of `refs.2.parq`.

mod column;
mod read;
mod write;

pub use read::read_parquet;

/// The folder's one JSON document.
pub const PARQUET_METADATA: &str = ".zmetadata";

fn record_path(array: &str, record: u64) -> String {
    crate::dataset::join_path(array, &format!("refs.{record}.parq"))
}
