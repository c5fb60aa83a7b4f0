//! Lists of lengths by dimension: `time:100, lat=50, lon:-1`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::RecipeError;
use super::text::{Text, TextOr};

/// Splits `a:1, b=2` into names and values. Spaces or semicolons may stand for commas, and a Python dict or
/// xarray's `(a: 1, b: 2)` may be pasted.
pub(super) fn pairs(text: &str) -> Result<Vec<(&str, &str)>, RecipeError> {
    let malformed = || RecipeError(format!("`{text}` is not a list of dimensions; write it as time:100,lat:50"));
    let mut rest = text.trim_matches(|it: char| it.is_whitespace() || "\u{feff}{}(),;".contains(it));
    let mut pairs = IndexMap::new();
    loop {
        let (name, after) = rest.split_once([':', '=']).ok_or_else(malformed)?;
        let name = name.trim().trim_matches(['"', '\'']);
        let until_next = after.find([':', '=']).map(|at| after[..at].trim_end());
        let end = match until_next {
            Some(span) => span.find([',', ';', '\n']).or(span.rfind(char::is_whitespace)).ok_or_else(malformed)?,
            None => after.len(),
        };
        let value = after[..end].trim();
        if name.is_empty() || name.contains([',', ';']) || value.is_empty() {
            return Err(malformed());
        }
        if pairs.insert(name, value).is_some() {
            return Err(RecipeError(format!("`{text}` names `{name}` twice")));
        }
        if until_next.is_none() {
            return Ok(pairs.into_iter().collect());
        }
        rest = after[end..].trim_start_matches([',', ';', ' ']);
    }
}

/// A whole number above zero, as `8760`, `1_000_000` or `1e9`.
pub(super) fn count(text: &str) -> Option<u64> {
    let text = text.trim().replace('_', "");
    let float = || text.parse::<f64>().ok().filter(|it| it.fract() == 0.0 && *it < 9e15).map(|it| it as u64);
    text.parse().ok().or_else(float).filter(|count| *count > 0)
}

/// Writes `a:1,b:2`.
pub(super) fn write_pairs<'a, T: fmt::Display>(
    f: &mut fmt::Formatter<'_>,
    pairs: impl Iterator<Item = (&'a str, T)>,
) -> fmt::Result {
    f.write_str(&pairs.map(|(name, value)| format!("{name}:{value}")).collect::<Vec<_>>().join(","))
}

/// A length along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// The whole axis, typed as -1.
    Whole,
    /// This many elements, at least one.
    Of(u64),
}

impl Length {
    pub(super) fn parse(dim: &str, text: &str) -> Result<Self, RecipeError> {
        let whole = matches!(text, "-1" | "all" | "whole" | "full").then_some(Self::Whole);
        whole.or(count(text).map(Self::Of)).ok_or_else(|| {
            RecipeError(format!("`{text}` is not a length for `{dim}`; give a whole number above 0, or -1 for all"))
        })
    }

    /// The number of elements, where the whole axis has `whole`.
    pub fn on(self, whole: u64) -> u64 {
        if let Self::Of(len) = self { len } else { whole }
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Of(len) = self { len.fmt(f) } else { f.write_str("-1") }
    }
}

impl Serialize for Length {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if let Self::Of(len) = self { to.serialize_u64(*len) } else { to.serialize_i64(-1) }
    }
}

/// A length for each of some dimensions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Lengths(pub IndexMap<String, Length>);

impl Lengths {
    /// These lengths along these dimensions.
    pub fn of(dims: impl IntoIterator<Item = impl Into<String>>, lengths: &[u64]) -> Self {
        Self(dims.into_iter().map(Into::into).zip(lengths.iter().copied().map(Length::Of)).collect())
    }

    /// The length given for `dim`.
    pub fn get(&self, dim: &str) -> Option<Length> {
        self.0.get(dim).copied()
    }

    /// Dimensions and lengths, as given.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Length)> {
        self.0.iter().map(|(dim, len)| (dim.as_str(), *len))
    }

    fn from_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self, RecipeError> {
        let entry = |(dim, text): (&str, &str)| Ok((dim.to_owned(), Length::parse(dim, text)?));
        pairs.into_iter().map(entry).collect::<Result<_, _>>().map(Self)
    }

    /// zarrio writes null for the dimensions that it leaves open.
    fn from_mapping(mapping: IndexMap<String, Option<Text>>) -> Result<Self, RecipeError> {
        Self::from_pairs(mapping.iter().filter_map(|(dim, text)| Some((dim.as_str(), text.as_ref()?.0.as_str()))))
    }
}

impl FromStr for Lengths {
    type Err = RecipeError;

    fn from_str(text: &str) -> Result<Self, RecipeError> {
        Self::from_pairs(pairs(text)?)
    }
}

impl fmt::Display for Lengths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_pairs(f, self.iter())
    }
}

impl<'de> Deserialize<'de> for Lengths {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        TextOr::deserialize(from)?.resolve(Self::from_mapping)
    }
}

impl JsonSchema for Lengths {
    fn schema_name() -> Cow<'static, str> {
        "Lengths".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["object", "string"],
            "additionalProperties": {"type": ["integer", "null"], "minimum": -1, "not": {"const": 0}},
        })
    }
}

/// Whether and how chunks are gathered into larger objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(with = "Lengths")]
pub enum Shards {
    /// Only when the store would hold very many objects.
    #[default]
    Auto,
    /// Never.
    None,
    /// These lengths, and one chunk along the other axes.
    #[serde(untagged)]
    Fixed(Lengths),
}

impl FromStr for Shards {
    type Err = RecipeError;

    fn from_str(text: &str) -> Result<Self, RecipeError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "none" => Ok(Self::None),
            _ if text.contains([':', '=']) => text.parse().map(Self::Fixed),
            _ => Err(RecipeError(format!("`{text}` gives no shards; use auto, none or lengths such as time:720"))),
        }
    }
}

impl fmt::Display for Shards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::None => f.write_str("none"),
            Self::Fixed(lengths) => lengths.fmt(f),
        }
    }
}

impl<'de> Deserialize<'de> for Shards {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        TextOr::deserialize(from)?.resolve(|mapping| Lengths::from_mapping(mapping).map(Self::Fixed))
    }
}
