//! Filters against plain definitions.
