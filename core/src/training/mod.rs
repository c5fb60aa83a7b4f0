//! The layout for training: every field as a channel of one float32 array, and statistics per channel.
//!
//! `t(time, level, y, x)` on two levels and `t2m(time, y, x)` become `data(time, channel, y, x)`, with the channels
//! `t_500`, `t_850` and `t2m`. Only the cube's segments are rearranged, so the engine writes it as any other array.

mod channels;
mod fields;
mod moments;
mod statistics;

pub use channels::{Channel, arrange, arrange_as};
pub use moments::Moments;
pub use statistics::{Period, STATISTICS, add_statistics, counted_steps, is_statistic, statistics};

use std::sync::Arc;

use crate::cube::{Cube, CubeVariable, Source};
use crate::dataset::{Attributes, DataType, Number, Values};
use crate::recipe::Recipe;

/// The name of the array.
pub const DATA: &str = "data";
/// Its second dimension, and that one's coordinate.
pub const CHANNEL: &str = "channel";
/// The array of each channel's units.
pub const UNITS: &str = "units";
/// The array of each channel's description.
pub const LONG_NAME: &str = "long_name";
/// Tells `data` from a user's array of that name.
const LAYOUT_ATTRIBUTE: (&str, &str) = ("zarrplan_layout", "training");

/// Why inputs cannot be laid out for training.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum TrainingError {
    #[error(
        "{file} has no numeric variable along time in its root, so there is nothing to train on; name the dimension \
         with --time-dim, create it with --concat-dim time, or choose a --group"
    )]
    NoFields { file: String },
    #[error("a training store needs the name `{0}`; rename that in the inputs (ncrename), or use --drop-variables")]
    NameTaken(String),
    #[error("two channels would be called `{0}`; rename a variable (ncrename), or use --drop-variables")]
    SameChannel(String),
    #[error("a training store holds decoded float32, so it cannot be packed; use --keep-bits to make it smaller")]
    Packed,
    #[error("{file} holds none of the channels of {store} ({channels}); give files with its variables and dimensions")]
    NoChannels { file: String, store: String, channels: String },
    #[error("`{channel}` has the units `{ours}` in {store}, but `{theirs}` in {file}; convert the file's values first")]
    OtherUnits { channel: String, store: String, ours: String, file: String, theirs: String },
    #[error("--stats-until needs dates, and `{0}` has no coordinate with units such as `hours since 1970-01-01`")]
    NoDates(String),
    #[error("--stats-until {0} is no date in the data's calendar; write it as 2019, 2019-12-31 or 2019-12-31T18:00")]
    NoDate(String),
    #[error("--stats-until {0} is before the first step, which leaves nothing to measure; give a later date")]
    TooEarly(String),
}

/// Whether the array with this path, type and attributes is the `data` of a training store.
pub fn is_data(path: &str, dtype: DataType, attrs: &Attributes) -> bool {
    path == DATA && dtype == DataType::Float32 && attrs.text(LAYOUT_ATTRIBUTE.0) == Some(LAYOUT_ATTRIBUTE.1)
}

/// The position among `variables` of the `data` of a training store.
pub fn position<'a>(variables: impl IntoIterator<Item = &'a CubeVariable>) -> Option<usize> {
    variables.into_iter().position(|it| is_data(&it.path, it.dtype, &it.attrs) && it.shape.len() >= 2)
}

/// Makes `cube` what `recipe` will store, which changes it only for training.
pub fn lay_out(cube: &mut Cube, recipe: &Recipe) -> Result<(), TrainingError> {
    arrange(cube, recipe)?;
    add_statistics(cube, recipe);
    counted_steps(cube).map(drop)
}

/// An array along the channels that no input holds.
fn per_channel(name: &str, values: Values, attrs: Attributes) -> CubeVariable {
    let (dtype, len) = match &values {
        Values::Fixed(dtype, _) => (*dtype, values.numbers().len()),
        Values::Text(strings) => (DataType::String, strings.len()),
    };
    let fill = if dtype.is_float() { Number::Float(f64::NAN) } else { Number::Int(0) };
    let variable = CubeVariable {
        path: name.to_owned(),
        dims: vec![CHANNEL.to_owned()],
        shape: vec![len as u64],
        dtype,
        attrs,
        fill,
        // `from_memory` puts the values in this one's place.
        sources: vec![Source { dataset: 0, variable: 0, computed: None, recode: None }],
        segments: Vec::new(),
        values: Some(Arc::new(values)),
    };
    CubeVariable { fill, ..variable.from_memory().into_owned() }
}
