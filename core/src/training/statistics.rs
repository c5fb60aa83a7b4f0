//! The arrays of statistics in a training store, and the steps that they cover.

use super::{Moments, TrainingError};
use crate::cf::packing::Packing;
use crate::cf::time::{self, DAY, Instant, TimeUnits};
use crate::cube::{Cube, CubeVariable};
use crate::dataset::{Attributes, DataType, Number, Values};
use crate::recipe::Recipe;

/// The names of the arrays, in the order of [`statistics`].
pub const STATISTICS: [&str; 5] = ["mean", "std", "min", "max", "nan_count"];
/// Marks those arrays, and names the one that they describe.
const STATISTIC_ATTRIBUTE: &str = "zarrplan_statistic_of";
/// On `data`, so that appends stop where the conversion did.
const UNTIL_ATTRIBUTE: &str = "stats_until";

/// Whether these are the attributes of one of the [`STATISTICS`].
pub fn is_statistic(attrs: &Attributes) -> bool {
    attrs.get(STATISTIC_ATTRIBUTE).is_some()
}

/// The values of the [`STATISTICS`], from each channel's moments.
pub fn statistics(channels: &[Moments]) -> [Values; 5] {
    // Processors differ in the sign that they give a NaN.
    let number = |value: f64| Number::Float(if value.is_nan() { f64::NAN } else { value });
    let floats = |of: fn(&Moments) -> f64| Values::from_numbers(DataType::Float64, channels.iter().map(of).map(number));
    let nans = channels.iter().map(|it| Number::Int(it.seen.saturating_sub(it.count).into()));
    let (min, max) = (floats(|it| it.extremes()[0]), floats(|it| it.extremes()[1]));
    [floats(Moments::mean), floats(Moments::std), min, max, Values::from_numbers(DataType::Int64, nans)]
}

/// Gives a cube that has the `data` of a training store its [`STATISTICS`], as yet of no values.
pub fn add_statistics(cube: &mut Cube, recipe: &Recipe) {
    let Some(at) = super::position(&cube.variables) else { return };
    let data = &mut cube.variables[at];
    if let Some(until) = &recipe.stats_until {
        data.attrs.set(UNTIL_ATTRIBUTE, until.as_str());
    }
    let empty = statistics(&vec![Moments::default(); data.shape[1] as usize]);
    let attrs = Attributes::from_iter([(STATISTIC_ATTRIBUTE.to_owned(), super::DATA.into())]);
    cube.variables.retain(|it| !STATISTICS.contains(&it.path.as_str()));
    cube.variables.extend(STATISTICS.iter().zip(empty).map(|(name, it)| super::per_channel(name, it, attrs.clone())));
}

/// The steps that statistics cover, where that is not all.
pub struct Period {
    /// The first instant that is left out.
    end: Instant,
    units: TimeUnits,
    packing: Packing,
}

impl Period {
    /// That of `data`, whose steps along `dim` have a coordinate of this type and these attributes.
    /// As in xarray's slices, a year, a month or a day is covered to its end.
    pub fn of(
        data: &Attributes,
        dim: &str,
        time: Option<(DataType, &Attributes)>,
    ) -> Result<Option<Self>, TrainingError> {
        let Some(text) = data.text(UNTIL_ATTRIBUTE) else { return Ok(None) };
        let dated = time.and_then(|(dtype, attrs)| Some((TimeUnits::of(attrs)?, Packing::of(dtype, attrs))));
        let (units, packing) = dated.ok_or_else(|| TrainingError::NoDates(dim.to_owned()))?;
        let end = time::parse_instant(text, units.calendar).and_then(|start| {
            let text = text.trim().trim_start_matches('-');
            match text.matches(['-', '/']).count() {
                _ if text.contains([' ', 'T', 't', '_']) => Some(start + 1),
                0 => time::add_months(start, 12, units.calendar),
                1 => time::add_months(start, 1, units.calendar),
                _ => Some(start + DAY),
            }
        });
        Ok(Some(Self { end: end.ok_or_else(|| TrainingError::NoDate(text.to_owned()))?, units, packing }))
    }

    /// Whether it covers each of these values of the coordinate.
    pub fn covers(&self, times: &Values) -> Vec<bool> {
        let covers = |element| self.units.instant(self.packing.decode(element)?).map(|instant| instant < self.end);
        times.bytes().chunks_exact(self.packing.dtype.size()).map(|it| covers(it) == Some(true)).collect()
    }
}

/// Whether each step of a training cube counts towards its statistics. `None` if all do.
pub fn counted_steps(cube: &Cube) -> Result<Option<Vec<bool>>, TrainingError> {
    let Some(data) = super::position(&cube.variables).map(|at| &cube.variables[at]) else { return Ok(None) };
    let is_time = |it: &&CubeVariable| {
        it.dims == data.dims[..1] && !it.path.contains('/') && it.values.is_some() && TimeUnits::of(&it.attrs).is_some()
    };
    let time =
        cube.variables.iter().filter(is_time).min_by_key(|it| (!it.is_coordinate(), it.path != "time", &it.path));
    let period = Period::of(&data.attrs, &data.dims[0], time.map(|it| (it.dtype, &it.attrs)))?;
    match period.zip(time.and_then(|it| it.values.as_deref())).map(|(period, times)| period.covers(times)) {
        Some(counted) if !counted.contains(&true) => {
            Err(TrainingError::TooEarly(data.attrs.text(UNTIL_ATTRIBUTE).unwrap_or_default().to_owned()))
        }
        counted => Ok(counted),
    }
}
