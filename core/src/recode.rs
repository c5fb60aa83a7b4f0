//! Turns one file's elements into the output's, where the two differ in type, packing or fill.

/// A change of type, packing or fill.
#[derive(Clone, Debug, PartialEq)]
pub struct Recode {}
