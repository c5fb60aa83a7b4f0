//! The recipe's sections and its fixed choices.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::RecipeError;
use super::text::{self, TextOr};
use crate::zarr::Compression;

/// A named workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AccessPattern {
    /// One point's whole series.
    Temporal,
    /// One whole map, at one step and level.
    Spatial,
    /// Both, each slowed as little as possible against its own best layout.
    Balanced,
    /// Everything at one step.
    Training,
}

/// How chunks are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Rule {
    /// By what the reads cost.
    #[default]
    Cost,
    /// By zarrio's formula, to match stores that it made.
    Zarrio,
}

/// Where a store will be read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StorageKind {
    /// A disk in the machine.
    #[default]
    Local,
    /// A cluster's parallel file system.
    Hpc,
    /// An object store.
    Cloud,
}

/// Which of time and space may be cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChunkDomain {
    /// Space is cut and time stays whole.
    Spatial,
    /// Time is cut and space stays whole.
    Temporal,
}

/// Which variables to keep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Variables {
    /// Keep only these, and their coordinates.
    #[serde(deserialize_with = "text::names")]
    #[schemars(with = "Option<text::Names>")]
    pub include: Option<Vec<String>>,
    /// Leave these out.
    #[serde(deserialize_with = "text::names")]
    #[schemars(with = "Option<text::Names>")]
    pub exclude: Option<Vec<String>>,
}

impl Variables {
    pub(super) fn or(self, lower: Self) -> Self {
        Self { include: self.include.or(lower.include), exclude: self.exclude.or(lower.exclude) }
    }
}

/// The time dimension, and the span of a template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Time {
    /// The dimension to plan as time, where neither its attributes nor its name tell.
    pub dim: Option<String>,
    /// The dimension that appends extend.
    pub append_dim: Option<String>,
    /// A template's first step.
    pub global_start: Option<String>,
    /// A template's last step.
    pub global_end: Option<String>,
    /// A template's step, such as `1D`, `6h` or `1MS`.
    pub freq: Option<String>,
}

impl Time {
    pub(super) fn or(self, lower: Self) -> Self {
        Self {
            dim: self.dim.or(lower.dim),
            append_dim: self.append_dim.or(lower.append_dim),
            global_start: self.global_start.or(lower.global_start),
            global_end: self.global_end.or(lower.global_end),
            freq: self.freq.or(lower.freq),
        }
    }
}

/// The values that a packed variable can hold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Range {
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
}

/// Storing floats as scaled integers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Packing {
    /// Whether to pack. The default is true if `bits` or `manual_ranges` is given.
    pub enabled: Option<bool>,
    /// 8, 16 or 32. The default is 16.
    pub bits: Option<u8>,
    /// The range of each variable whose range should not be found from its values.
    pub manual_ranges: Option<BTreeMap<String, Range>>,
    /// Variables to leave as they are.
    #[serde(deserialize_with = "text::names")]
    #[schemars(with = "Option<text::Names>")]
    pub exclude: Option<Vec<String>>,
    /// The share by which a range found from the values is widened. The default is 0.01.
    pub auto_buffer_factor: Option<f64>,
    /// zarrio's switch for the range check. Ranges are always checked.
    pub check_range_exceeded: Option<bool>,
    /// zarrio's answer to a value out of range. It is always an error.
    pub range_exceeded_action: Option<String>,
}

impl Packing {
    /// Whether to pack.
    pub fn is_enabled(&self) -> bool {
        self.enabled.unwrap_or(self.bits.is_some() || self.manual_ranges.is_some())
    }

    /// The width of the integers.
    pub fn bits(&self) -> u8 {
        self.bits.unwrap_or(16)
    }

    /// The share by which a range found from the values is widened.
    pub fn buffer_factor(&self) -> f64 {
        self.auto_buffer_factor.unwrap_or(0.01)
    }

    pub(super) fn or(self, lower: Self) -> Self {
        let ranges = [lower.manual_ranges, self.manual_ranges].into_iter().flatten();
        Self {
            enabled: self.enabled.or(lower.enabled),
            bits: self.bits.or(lower.bits),
            manual_ranges: ranges.reduce(|lower, upper| lower.into_iter().chain(upper).collect()),
            exclude: self.exclude.or(lower.exclude),
            auto_buffer_factor: self.auto_buffer_factor.or(lower.auto_buffer_factor),
            check_range_exceeded: self.check_range_exceeded.or(lower.check_range_exceeded),
            range_exceeded_action: self.range_exceeded_action.or(lower.range_exceeded_action),
        }
    }

    pub(super) fn check(&self) -> Result<(), RecipeError> {
        let unusable = |(_, range): &(_, &Range)| !(range.min < range.max && (range.max - range.min).is_finite());
        Err(RecipeError(if !matches!(self.bits(), 8 | 16 | 32) {
            format!("values cannot be packed into {} bits; use 8, 16 or 32", self.bits())
        } else if let Some((name, Range { min, max })) = self.manual_ranges.iter().flatten().find(unusable) {
            format!("the packing range of `{name}` is {min} to {max}; give two finite numbers, the smaller first")
        } else if !(0.0..f64::INFINITY).contains(&self.buffer_factor()) {
            format!("the packing buffer is {}; give a share such as 0.01", self.buffer_factor())
        } else {
            return Ok(());
        }))
    }
}

/// A codec as text, or as zarrio's mapping.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(with = "CompressionForms")]
pub struct CompressionKeys {
    /// What the keys come to.
    pub compression: Compression,
    /// Says which keys `method` contradicted.
    pub(super) overruled: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it exists for the schema")]
enum CompressionForms {
    Text(String),
    Mapping(CompressionMapping),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CompressionMapping {
    /// The codec, such as `blosc:zstd:2`. The other keys fill in what it leaves out.
    method: Option<String>,
    /// Blosc's compressor.
    cname: Option<String>,
    /// The level.
    clevel: Option<u8>,
    /// Blosc's shuffle: `shuffle`, `bitshuffle` or `noshuffle`.
    shuffle: Option<String>,
}

impl CompressionMapping {
    /// The method's text, completed by the other keys, and those of them that it contradicts.
    fn spell(self) -> (String, Vec<&'static str>) {
        let method = self.method.unwrap_or_else(|| "blosc".into()).to_ascii_lowercase();
        let mut parts: Vec<String> = method.split(':').map(|part| part.trim().to_owned()).collect();
        let places = match parts[0].as_str() {
            "blosc" => [Some(1), Some(2), Some(3)],
            "zstd" | "gzip" => [None, Some(1), None],
            _ => [None; 3],
        };
        let level = self.clevel.map(|level| level.to_string());
        let keys = [("cname", self.cname), ("clevel", level), ("shuffle", self.shuffle)];
        let mut overruled = Vec::new();
        for ((key, value), place) in keys.into_iter().zip(places) {
            match (value, place) {
                (None, _) => {}
                (Some(value), Some(place)) if place >= parts.len() => {
                    parts.extend(["blosc", "zstd", "1"][parts.len()..place].iter().map(|it| it.to_string()));
                    parts.push(value);
                }
                (Some(value), Some(place)) if parts[place] == value => {}
                _ => overruled.push(key),
            }
        }
        (parts.join(":"), overruled)
    }
}

impl From<Compression> for CompressionKeys {
    fn from(compression: Compression) -> Self {
        Self { compression, overruled: None }
    }
}

impl Serialize for CompressionKeys {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.compression.serialize(to)
    }
}

impl<'de> Deserialize<'de> for CompressionKeys {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (text, keys) = match TextOr::<CompressionMapping>::deserialize(from)? {
            TextOr::Text(text) => (text, Vec::new()),
            TextOr::Other(mapping) => mapping.spell(),
        };
        let compression = text.parse().map_err(de::Error::custom)?;
        let note = || format!("the compression is {compression}: `method` overrules `{}`", keys.join("` and `"));
        Ok(Self { compression, overruled: (!keys.is_empty()).then(note) })
    }
}
