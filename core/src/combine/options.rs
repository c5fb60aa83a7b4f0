//! What the user may say about how inputs are joined.

use serde::{Deserialize, Serialize};

use crate::dataset::Attributes;

/// Selection and joining.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    /// Keep only these variables and their coordinates. Empty keeps all.
    pub variables: Vec<String>,
    /// Leave these variables out.
    pub drop_variables: Vec<String>,
    /// Take only this group, as the root.
    pub group: Option<String>,
    /// Added to the root's attributes.
    pub attrs: Attributes,
    /// Join along these dimensions. Empty finds them from the coordinates.
    pub concat_dims: Vec<String>,
    /// Variables and coordinates to take from the first file even if others differ.
    pub identical_dims: Vec<String>,
    /// Store packed variables as floats.
    pub unpack: bool,
    /// What to do with a step that is in several files.
    pub on_overlap: OnOverlap,
    /// The inputs are only some of an archive, so what they lack needs no note.
    pub is_sample: bool,
}

/// What to do with a step that is in several files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnOverlap {
    /// Refuse.
    #[default]
    Error,
    /// Keep the step of the file that starts earlier.
    First,
    /// Keep the step of the file that starts later.
    Last,
}
