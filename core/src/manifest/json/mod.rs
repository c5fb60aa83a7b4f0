//! Manifests as JSON, in versions 0 and 1 of <https://fsspec.github.io/kerchunk/spec.html>.

mod read;
pub(super) mod tokens;
mod write;

pub(super) use read::read_sources;
pub use read::{looks_like_json, read_json};
pub(super) use write::write_sources;

/// The top-level key under which each source's size and modification time are recorded. Other readers ignore it.
pub(super) const SOURCES_KEY: &str = "zarrplan_sources";
