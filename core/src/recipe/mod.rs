//! A job as plain data. Flags, a YAML file and the web page's URL all become a [`Recipe`].
//!
//! The keys are zarrio's, extended by ours. Each is optional, so that recipes can be [stacked](Recipe::or).
//! A new key needs a field here, a line in [`Recipe::or`] and, if it has a flag, a row in [`FLAGS`].

mod cluster;
mod command;
mod flags;
mod lengths;
mod nearest;
mod outputs;
mod reads;
mod sections;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use cluster::{Cluster, Scheduler};
pub use command::shell_quote;
pub use flags::{FLAGS, Flag, FlagGroup, Takes};
pub use lengths::{Length, Lengths, Shards};
pub use nearest::{nearest, suggest};
pub use reads::{Dim, Dims, Extent, Quantity, Read, Unit, parse_dtype};
pub use sections::{AccessPattern, ChunkDomain, CompressionKeys, Packing, Range, Rule, StorageKind, Time, Variables};

use crate::combine::{self, OnOverlap};
use crate::dataset::{Attribute, DataType, Number};
use crate::size::{ByteSize, MIB};
use crate::zarr::{Compression, ZarrFormat};

/// The environment variable that gives a target chunk size in MiB, as it does for zarrio.
pub const TARGET_VARIABLE: &str = "ZARRIFY_TARGET_CHUNK_SIZE_MB";

/// The planner weighs every read against every layout that it tries.
const MOST_READS: usize = 64;

/// Text that is not what a flag or key takes. The message quotes it and gives the accepted form.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RecipeError(pub String);

/// How to convert: what to take from the inputs, how to cut it into chunks and how to encode it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    /// Which variables to keep.
    #[serde(deserialize_with = "text::or_default")]
    #[schemars(with = "Option<Variables>")]
    pub variables: Variables,
    /// Take only this group, as the root.
    pub group: Option<String>,
    /// Attributes to add to the root.
    pub attrs: Option<Map<String, Value>>,
    /// Dimensions to join the inputs along. By default they are found from the coordinates.
    #[serde(deserialize_with = "text::names")]
    #[schemars(with = "Option<text::Names>")]
    pub concat_dims: Option<Vec<String>>,
    /// Variables to take from the first file even if other files differ.
    #[serde(deserialize_with = "text::names")]
    #[schemars(with = "Option<text::Names>")]
    pub identical_dims: Option<Vec<String>>,
    /// What to do with a step that is in several files.
    pub on_overlap: Option<OnOverlap>,
    /// Store packed variables as floats. The default is true with `expect`, else false.
    pub unpack: Option<bool>,
    /// The time dimension, and the span of a template.
    #[serde(deserialize_with = "text::or_default")]
    #[schemars(with = "Option<Time>")]
    pub time: Time,

    /// How the store will be read. The default is balanced, unless `reads` are given.
    pub access_pattern: Option<AccessPattern>,
    /// Reads to plan for, such as `time:30d,lat:10deg,lon:10deg@0.2`. The number after `@` is a weight.
    pub reads: Option<Vec<Read>>,
    /// Chunk lengths by dimension; -1 is the whole axis. The other axes are planned.
    pub chunking: Option<Lengths>,
    /// Whether chunks follow from the cost of reads or from zarrio's formula.
    pub rule: Option<Rule>,
    /// The decoded size that chunks should reach but not pass, such as `50MiB`.
    #[serde(with = "text::size")]
    #[schemars(with = "Option<text::Scalar>")]
    pub target_chunk_size: Option<ByteSize>,
    /// The same, as a number of MiB.
    pub target_chunk_size_mb: Option<f64>,
    /// `auto`, `none` or shard lengths by dimension.
    pub shards: Option<Shards>,
    /// Where the store will be read from.
    pub storage: Option<StorageKind>,
    /// Cut only space, or only time.
    pub chunk_domain: Option<ChunkDomain>,
    /// The lengths that growing dimensions will reach.
    pub expect: Option<Lengths>,
    /// The last year, month, day or instant that the statistics of a training store cover.
    #[serde(deserialize_with = "text::scalar")]
    #[schemars(with = "Option<text::Scalar>")]
    pub stats_until: Option<String>,

    /// The codec, such as `zstd:3` or `blosc:zstd:1:bitshuffle`.
    pub compression: Option<CompressionKeys>,
    /// 3 or 2.
    pub zarr_format: Option<u8>,
    /// Store floats as scaled integers. This loses precision.
    #[serde(deserialize_with = "text::or_default")]
    #[schemars(with = "Option<Packing>")]
    pub packing: Packing,
    /// Round floats to this many bits of mantissa. This loses precision.
    pub keep_bits: Option<u8>,

    /// Stores to write from one reading of the inputs, each with the keys of layout and encoding in which it differs.
    pub outputs: Option<BTreeMap<String, Recipe>>,

    /// The site profile, for `zarrplan submit`.
    #[serde(deserialize_with = "text::or_default")]
    #[schemars(with = "Option<Cluster>")]
    pub cluster: Cluster,

    /// zarrio's search for missing values after writing. It is noted and has no effect.
    pub missing_data: Option<Value>,
    /// As `missing_data`.
    pub missing_check_vars: Option<Value>,
    /// As `missing_data`.
    pub retries_on_missing: Option<Value>,
    /// zarrio's upload service, which is not supported. Only null is accepted.
    pub datamesh: Option<Value>,
}

impl Recipe {
    /// This recipe, with what it leaves open taken from `lower`: `flags.or(file).or(environment)`.
    /// Keys that answer one question, as a pattern and reads do, come from the same recipe.
    #[must_use]
    pub fn or(self, lower: Self) -> Self {
        let workload = if self.access_pattern.is_some() || self.reads.is_some() { &self } else { &lower };
        let target = if self.target().is_some() { &self } else { &lower };
        // What outranks a file outranks its outputs too.
        let outranked = |(store, own): (&String, &Self)| (store.clone(), self.output_keys().or(own.clone()));
        Self {
            outputs: self.outputs.clone().or(lower.outputs.as_ref().map(|it| it.iter().map(outranked).collect())),
            access_pattern: workload.access_pattern,
            reads: workload.reads.clone(),
            target_chunk_size: target.target_chunk_size,
            target_chunk_size_mb: target.target_chunk_size_mb,
            variables: self.variables.or(lower.variables),
            group: self.group.or(lower.group),
            attrs: [lower.attrs, self.attrs].into_iter().flatten().reduce(|a, b| a.into_iter().chain(b).collect()),
            concat_dims: self.concat_dims.or(lower.concat_dims),
            identical_dims: self.identical_dims.or(lower.identical_dims),
            on_overlap: self.on_overlap.or(lower.on_overlap),
            unpack: self.unpack.or(lower.unpack),
            time: self.time.or(lower.time),
            chunking: self.chunking.or(lower.chunking),
            rule: self.rule.or(lower.rule),
            shards: self.shards.or(lower.shards),
            storage: self.storage.or(lower.storage),
            chunk_domain: self.chunk_domain.or(lower.chunk_domain),
            expect: self.expect.or(lower.expect),
            stats_until: self.stats_until.or(lower.stats_until),
            compression: self.compression.or(lower.compression),
            zarr_format: self.zarr_format.or(lower.zarr_format),
            packing: self.packing.or(lower.packing),
            keep_bits: self.keep_bits.or(lower.keep_bits),
            cluster: self.cluster.or(lower.cluster),
            missing_data: self.missing_data.or(lower.missing_data),
            missing_check_vars: self.missing_check_vars.or(lower.missing_check_vars),
            retries_on_missing: self.retries_on_missing.or(lower.retries_on_missing),
            datamesh: self.datamesh.or(lower.datamesh),
        }
    }

    /// Refuses values that are out of range and keys that contradict each other.
    pub fn check(&self) -> Result<(), RecipeError> {
        let refuse = |message: String| Err(RecipeError(message));
        if self.target_chunk_size.is_some() && self.target_chunk_size_mb.is_some() {
            return refuse("the target chunk size is given twice, once in MiB; keep one".into());
        }
        if let Some(mb) = self.target_chunk_size_mb.filter(|mb| !(1e-6..1e12).contains(mb)) {
            return refuse(format!("a target chunk size of {mb} MiB is impossible; give a number such as 50"));
        }
        if let Some(format) = self.zarr_format.filter(|format| !matches!(format, 2 | 3)) {
            return refuse(format!("there is no Zarr format {format}; use 3 or 2"));
        }
        if let Some(bits) = self.keep_bits.filter(|bits| *bits > 52) {
            return refuse(format!("no float has {bits} bits of mantissa to keep; float32 has 23 and float64 has 52"));
        }
        if let Some((dim, _)) = self.expect.iter().flat_map(Lengths::iter).find(|(_, len)| *len == Length::Whole) {
            return refuse(format!("the expected length of `{dim}` must be a number, such as {dim}:87600"));
        }
        if self.reads.as_ref().is_some_and(|reads| reads.len() > MOST_READS) {
            return refuse(format!("a workload may have at most {MOST_READS} reads; keep those that matter most"));
        }
        if self.datamesh.is_some() {
            return refuse("`datamesh` is not supported; remove it and give a path or URL as the output".into());
        }
        self.check_outputs()?;
        self.packing.check()
    }

    /// What the user should hear about zarrio's keys that cannot have their effect here.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.compression.as_ref().and_then(|keys| keys.overruled.clone()));
        if self.missing_data.is_some() || self.missing_check_vars.is_some() || self.retries_on_missing.is_some() {
            notes.push("the recipe's missing-data keys have no effect; --verify compares every value instead".into());
        }
        let Packing { check_range_exceeded: check, range_exceeded_action: action, .. } = &self.packing;
        if self.packing.is_enabled() && (*check == Some(false) || action.as_ref().is_some_and(|it| it != "error")) {
            notes.push("a value outside its packing range is always an error, whatever the recipe says".into());
        }
        notes
    }

    /// The target chunk size, whichever key gave it.
    pub fn target(&self) -> Option<ByteSize> {
        self.target_chunk_size.or(self.target_chunk_size_mb.map(|mb| ByteSize((mb * MIB as f64) as u64)))
    }

    /// The named pattern to plan for, if any.
    pub fn pattern(&self) -> Option<AccessPattern> {
        self.access_pattern.or(self.reads.as_ref().is_none_or(Vec::is_empty).then_some(AccessPattern::Balanced))
    }

    /// The codec asked for.
    pub fn compression(&self) -> Compression {
        self.compression.as_ref().map_or(Compression::Auto, |keys| keys.compression)
    }

    /// The Zarr format to write.
    pub fn zarr_format(&self) -> ZarrFormat {
        if self.zarr_format == Some(2) { ZarrFormat::V2 } else { ZarrFormat::V3 }
    }

    /// How to select and join.
    pub fn combine_options(&self) -> combine::Options {
        let mut outputs = self.outputs.iter().flat_map(BTreeMap::values);
        combine::Options {
            variables: self.variables.include.clone().unwrap_or_default(),
            drop_variables: self.variables.exclude.clone().unwrap_or_default(),
            group: self.group.clone(),
            attrs: self.attrs.iter().flatten().map(|(name, value)| (name.clone(), attribute(value))).collect(),
            concat_dims: self.concat_dims.clone().unwrap_or_default(),
            identical_dims: self.identical_dims.clone().unwrap_or_default(),
            unpack: self.unpack.unwrap_or(self.expect.is_some() || outputs.any(|it| it.expect.is_some())),
            on_overlap: self.on_overlap.unwrap_or_default(),
            is_sample: false,
        }
    }
}

fn attribute(value: &Value) -> Attribute {
    match (value, value.as_i64(), value.as_f64()) {
        (Value::String(text), ..) => Attribute::Text(text.clone()),
        (_, Some(int), _) => Attribute::number(DataType::Int64, Number::Int(int.into())),
        (_, _, Some(float)) if value.is_f64() => Attribute::number(DataType::Float64, Number::Float(float)),
        _ => Attribute::Json(value.clone()),
    }
}
