//! The CF conventions: calendars, units, packing and the roles of dimensions.

pub mod calendar;
pub mod packing;
pub mod roles;
pub mod time;
pub mod units;

use crate::dataset::{Attributes, split_path};

/// The attributes in which a variable names others that describe it.
const REFERRING_ATTRIBUTES: [&str; 6] =
    ["coordinates", "bounds", "climatology", "grid_mapping", "formula_terms", "cell_measures"];

/// The names of the variables that describe one with these dimensions and attributes.
pub fn described_by<'a>(dims: &'a [String], attrs: &'a Attributes) -> impl Iterator<Item = &'a str> {
    let words = REFERRING_ATTRIBUTES.iter().filter_map(|name| attrs.text(name)).flat_map(str::split_whitespace);
    words.map(|word| split_path(word.trim_end_matches(':')).1).chain(dims.iter().map(String::as_str))
}
