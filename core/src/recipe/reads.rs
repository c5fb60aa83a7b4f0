//! Reads and dimensions in elements or in an axis's own units: `time:30d,lat:10deg@0.2`, `time:8760@1h`.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lengths::{Length, count, pairs, write_pairs};
use super::{RecipeError, suggest};
use crate::dataset::DataType;

/// What an axis measures, by its base unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs)]
pub enum Unit {
    Seconds,
    Degrees,
    Metres,
}

const DAY: f64 = 86_400.0;

/// Spellings and sizes, largest first. The first spelling is the one that we write.
const UNITS: [(&[&str], f64, Unit); 11] = [
    (&["y", "yr", "year", "years"], 365.25 * DAY, Unit::Seconds),
    (&["mo", "month", "months"], 365.25 * DAY / 12.0, Unit::Seconds),
    (&["w", "week", "weeks"], 7.0 * DAY, Unit::Seconds),
    (&["d", "day", "days"], DAY, Unit::Seconds),
    (&["h", "hr", "hrs", "hour", "hours"], 3600.0, Unit::Seconds),
    (&["min", "mins", "minute", "minutes"], 60.0, Unit::Seconds),
    (&["s", "sec", "secs", "second", "seconds"], 1.0, Unit::Seconds),
    (&["nanoseconds"], 1e-9, Unit::Seconds),
    (&["deg", "°", "degree", "degrees"], 1.0, Unit::Degrees),
    (&["km", "kilometer", "kilometers", "kilometre", "kilometres"], 1000.0, Unit::Metres),
    (&["m", "meter", "meters", "metre", "metres"], 1.0, Unit::Metres),
];

/// A duration, an angle or a distance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantity {
    /// How many of the unit. It is finite and above zero.
    pub value: f64,
    /// The base unit.
    pub unit: Unit,
}

impl Quantity {
    /// `number` of the unit that is spelled `word`.
    pub fn new(number: f64, word: &str) -> Option<Self> {
        let (_, size, unit) = UNITS.iter().find(|(names, ..)| names.iter().any(|it| it.eq_ignore_ascii_case(word)))?;
        Some(Self { value: number * size, unit: *unit }).filter(|it| it.value > 0.0 && it.value.is_finite())
    }

    fn parse(text: &str) -> Option<Self> {
        let number = text.trim_end_matches(|letter: char| letter.is_alphabetic() || letter == '°');
        Self::new(number.trim().parse().ok()?, &text[number.len()..])
    }

    /// Rounded, in the unit that people would say: `30 days`, `2.5°`, `12 km`.
    pub fn spoken(self) -> String {
        let (size, word) = match self.unit {
            Unit::Degrees => (1.0, "°"),
            Unit::Metres if self.value >= 1000.0 => (1000.0, " km"),
            Unit::Metres => (1.0, " m"),
            Unit::Seconds if self.value >= 365.0 * DAY => (365.25 * DAY, " year"),
            Unit::Seconds if self.value >= DAY => (DAY, " day"),
            Unit::Seconds if self.value >= 3600.0 => (3600.0, " hour"),
            Unit::Seconds if self.value >= 60.0 => (60.0, " minute"),
            Unit::Seconds => (1.0, " second"),
        };
        let value = self.value / size;
        let places = [(100.0, 1.0), (10.0, 10.0), (1.0, 100.0), (0.01, 1000.0)];
        let scale = places.into_iter().find(|(least, _)| value >= *least).map_or(1e6, |it| it.1);
        let value = (value * scale).round() / scale;
        format!("{value}{word}{}", if self.unit == Unit::Seconds && value != 1.0 { "s" } else { "" })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fits = |size: f64| size == 1.0 || (self.value / size).fract() == 0.0;
        let (names, size, _) = UNITS.iter().find(|it| it.2 == self.unit && fits(it.1)).ok_or(fmt::Error)?;
        write!(f, "{}{}", self.value / size, names[0])
    }
}

/// How far a read reaches along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    /// In elements.
    Elements(Length),
    /// In the axis's own units.
    Measured(Quantity),
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Elements(length) => length.fmt(f),
            Self::Measured(quantity) => quantity.fmt(f),
        }
    }
}

/// A box that will be read from anywhere in an array. Axes that it does not name are read whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Read {
    /// The extent along each named dimension.
    pub extents: Vec<(String, Extent)>,
    /// How often it happens, relative to the other reads.
    pub weight: f64,
}

impl FromStr for Read {
    type Err = RecipeError;

    fn from_str(text: &str) -> Result<Self, RecipeError> {
        let (list, weight) = text.rsplit_once('@').unwrap_or((text, "1"));
        let weight = weight.trim().parse().ok().filter(|weight| (1e-12..=1e12).contains(weight)).ok_or_else(|| {
            RecipeError(format!("`{weight}` is not a weight; end a read with a number above 0, as in time:1@0.2"))
        })?;
        let extent = |(dim, text): (&str, &str)| {
            let elements = Length::parse(dim, text).ok().map(Extent::Elements);
            let extent = elements.or(Quantity::parse(text).map(Extent::Measured)).ok_or_else(|| {
                RecipeError(format!(
                    "`{text}` is not an extent for `{dim}`; give a count, -1 for all, or a span such as 30d, 6h, \
                     10deg or 50km"
                ))
            })?;
            Ok((dim.to_owned(), extent))
        };
        Ok(Self { extents: pairs(list)?.into_iter().map(extent).collect::<Result<_, _>>()?, weight })
    }
}

impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_pairs(f, self.extents.iter().map(|(dim, extent)| (dim.as_str(), extent)))?;
        if self.weight == 1.0 { Ok(()) } else { write!(f, "@{}", self.weight) }
    }
}

impl TryFrom<String> for Read {
    type Error = RecipeError;

    fn try_from(text: String) -> Result<Self, RecipeError> {
        text.parse()
    }
}

impl From<Read> for String {
    fn from(read: Read) -> Self {
        read.to_string()
    }
}

/// One dimension of an array that exists only as a description.
#[derive(Clone, Debug, PartialEq)]
pub struct Dim {
    /// Its name, from which its role follows.
    pub name: String,
    /// Its length, at least one.
    pub len: u64,
    /// The distance between neighbours, typed after `@`.
    pub step: Option<Quantity>,
}

/// An array's dimensions as typed: `time:8760@1h,lat:721,lon:1440`.
#[derive(Clone, Debug, PartialEq)]
pub struct Dims(pub Vec<Dim>);

impl FromStr for Dims {
    type Err = RecipeError;

    fn from_str(text: &str) -> Result<Self, RecipeError> {
        let dim = |(name, text): (&str, &str)| {
            let (len, step) = text.split_once('@').map_or((text, None), |(len, step)| (len, Some(step.trim())));
            let len = count(len).ok_or_else(|| {
                RecipeError(format!("`{len}` is not a length for `{name}`; give a whole number above 0"))
            })?;
            let bad_step = |step| RecipeError(format!("`{step}` is not a step for `{name}`; write 1h, 0.25deg or 3km"));
            let step = step.map(|step| Quantity::parse(step).ok_or_else(|| bad_step(step))).transpose()?;
            Ok(Dim { name: name.to_owned(), len, step })
        };
        pairs(text)?.into_iter().map(dim).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Dims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = |dim: &Dim| dim.step.map_or(dim.len.to_string(), |step| format!("{}@{step}", dim.len));
        write_pairs(f, self.0.iter().map(|dim| (dim.name.as_str(), value(dim))))
    }
}

/// An element type by NumPy's name or code (`float32`, `<f4`), or by NetCDF's name (`double`).
pub fn parse_dtype(text: &str) -> Result<DataType, RecipeError> {
    let lower = text.trim().trim_start_matches(['<', '>', '|']).to_ascii_lowercase();
    let netcdf = [("byte", "i1"), ("short", "i2"), ("int", "i4"), ("float", "f4"), ("double", "f8")];
    let name = netcdf.into_iter().find(|it| it.0 == lower).map_or(lower.as_str(), |it| it.1);
    let named = |dtype: &DataType| dtype.name() == name || format!("{}{}", dtype.kind(), dtype.size()) == name;
    DataType::ALL.into_iter().find(named).ok_or_else(|| {
        RecipeError(format!("`{text}` is not a data type; {}", suggest(name, DataType::ALL.map(DataType::name))))
    })
}
