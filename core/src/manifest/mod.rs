//! Kerchunk references.
