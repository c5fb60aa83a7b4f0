//! The cores, memory and scratch space that this process may use.
