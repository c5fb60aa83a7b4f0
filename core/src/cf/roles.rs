//! What each dimension is for.
