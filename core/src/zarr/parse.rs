//! Reads Zarr metadata documents.
