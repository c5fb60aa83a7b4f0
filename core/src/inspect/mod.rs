//! Describes datasets and what is wrong with them.
