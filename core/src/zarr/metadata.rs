//! The one writer of Zarr metadata, for stores and for manifests.
//!
//! Its output is strict JSON that xarray, zarr-python 2 and 3 and tensorstore all read alike.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

pub use super::names::{NameError, check_names};
use super::{Codec, ZarrFormat};
use crate::cube::CubeVariable;
use crate::dataset::{Attribute, Attributes, DataType, Group, Number, join_path, split_path};
use crate::filter::{Encoding, Filter};
use crate::grid::Layout;

/// The folder in which an unfinished store keeps its plan and its journal.
pub const WORK_FOLDER: &str = ".zarrplan";
/// The blocks of our blosc frames. Measured, this size compresses better and faster than blosc's own choice.
pub const BLOSC_BLOCK_BYTES: usize = 512 << 10;

/// How an array's chunks are encoded.
#[derive(Clone, Copy, Debug)]
pub enum Pipeline<'a> {
    /// By us, with this codec.
    Written(Codec),
    /// As a source file has them. Format 2 only, and only filters for which [`numcodec`] has a name.
    Stored(&'a Encoding),
}

/// An array and how it is stored.
#[derive(Clone, Copy, Debug)]
pub struct ArraySpec<'a> {
    /// Its shape, type and attributes.
    pub variable: &'a CubeVariable,
    /// Its chunks and shards.
    pub layout: &'a Layout,
    /// Its codecs.
    pub pipeline: Pipeline<'a>,
}

/// Every metadata document with its key, in the order in which to publish them: the consolidated one last.
pub fn documents(format: ZarrFormat, groups: &[Group], arrays: &[ArraySpec<'_>]) -> Vec<(String, Value)> {
    let mut documents = Vec::new();
    for array in arrays {
        let key = |name| join_path(&array.variable.path, name);
        match format {
            ZarrFormat::V3 => documents.push((key("zarr.json"), array_v3(array))),
            ZarrFormat::V2 => {
                let mut attrs = array_attributes(array.variable);
                attrs.insert("_ARRAY_DIMENSIONS".into(), json!(array.variable.dims));
                documents.extend([(key(".zattrs"), attrs.into()), (key(".zarray"), array_v2(array))]);
            }
        }
    }
    for group in groups.iter().rev() {
        let (key, attrs) = (|name| join_path(&group.path, name), attributes(&group.attrs));
        match format {
            ZarrFormat::V3 => {
                documents
                    .push((key("zarr.json"), json!({"zarr_format": 3, "node_type": "group", "attributes": attrs})));
            }
            ZarrFormat::V2 => {
                documents.extend([(key(".zattrs"), attrs.into()), (key(".zgroup"), json!({"zarr_format": 2}))])
            }
        }
    }
    consolidate(format, &mut documents);
    documents
}

/// Adds the consolidated document to those of a whole store, of which the root's must be the last.
pub fn consolidate(format: ZarrFormat, documents: &mut Vec<(String, Value)>) {
    match format {
        ZarrFormat::V2 => {
            let all: BTreeMap<_, _> = documents.iter().map(|(key, document)| (key, document)).collect();
            let consolidated = json!({"zarr_consolidated_format": 1, "metadata": all});
            documents.push((".zmetadata".to_owned(), consolidated));
        }
        ZarrFormat::V3 => {
            let Some(((_, root), nodes)) = documents.split_last_mut() else { return };
            // zarr-python 3.1 needs the children of each group side by side.
            let mut nodes: Vec<_> = nodes.iter().map(|(key, document)| (split_path(key).0, document)).collect();
            nodes.sort_by_key(|(path, _)| (path.matches('/').count(), split_path(path)));
            let nodes: Map<_, _> =
                nodes.into_iter().map(|(path, document)| (path.to_owned(), document.clone())).collect();
            root["consolidated_metadata"] = json!({"kind": "inline", "must_understand": false, "metadata": nodes});
        }
    }
}

/// A number in strict JSON: a float keeps its decimal point, and NaN and the infinities are strings.
fn number(number: Number) -> Value {
    match number {
        Number::Int(int) => i64::try_from(int).map_or_else(|_| json!(int as u64), Value::from),
        Number::Float(float) if float.is_nan() => json!("NaN"),
        Number::Float(float) if float.is_infinite() => json!(if float > 0.0 { "Infinity" } else { "-Infinity" }),
        Number::Float(float) => json!(float),
    }
}

/// Attributes as a JSON object.
pub fn attributes(attrs: &Attributes) -> Map<String, Value> {
    let value = |attribute: &Attribute| match attribute {
        Attribute::Text(text) => json!(text),
        Attribute::Json(value) => value.clone(),
        Attribute::Numbers(dtype, numbers) => {
            let typed = |it: &Number| if *dtype == DataType::Bool { json!(*it != Number::Int(0)) } else { number(*it) };
            if let [one] = &numbers[..] { typed(one) } else { numbers.iter().map(typed).collect() }
        }
    };
    attrs.iter().map(|(name, attribute)| (name.to_owned(), value(attribute))).collect()
}

/// An array's attributes, less `_FillValue`, which each format stores in its own way.
fn array_attributes(variable: &CubeVariable) -> Map<String, Value> {
    let mut attrs = variable.attrs.clone();
    attrs.remove("_FillValue");
    attrs.remove("_ARRAY_DIMENSIONS");
    if variable.dtype == DataType::String {
        // With it, xarray tries to decode the strings a second time.
        attrs.remove("_Encoding");
    }
    if let Some(Attribute::Numbers(dtype, missing)) = attrs.get("missing_value").cloned() {
        // As the string "NaN" it would mask nothing more and make xarray warn.
        match Vec::from_iter(missing.into_iter().filter(|it| !it.is_nan())) {
            rest if rest.is_empty() => _ = attrs.remove("missing_value"),
            rest => attrs.set("missing_value", Attribute::Numbers(dtype, rest)),
        }
    }
    for name in ["scale_factor", "add_offset"] {
        // With a JSON integer here, xarray unpacks to integers.
        if let [whole @ Number::Int(_)] = *attrs.numbers(name) {
            attrs.set(name, Attribute::number(DataType::Float64, Number::Float(whole.as_f64())));
        }
    }
    attributes(&attrs)
}

fn masking_fill(variable: &CubeVariable) -> Option<Number> {
    variable.attrs.number("_FillValue").filter(|_| variable.dtype.is_numeric()).and_then(|it| variable.dtype.hold(it))
}

fn array_v3(&ArraySpec { variable, layout, pipeline }: &ArraySpec<'_>) -> Value {
    let named = |name: &str, configuration: Value| json!({"name": name, "configuration": configuration});
    let little_endian = || named("bytes", json!({"endian": "little"}));
    let (data_type, fill, to_bytes) = match variable.dtype {
        DataType::String => (json!("string"), json!(""), named("vlen-utf8", json!({}))),
        DataType::Char => {
            (named("null_terminated_bytes", json!({"length_bytes": 1})), json!(""), json!({"name": "bytes"}))
        }
        DataType::Bool => (json!("bool"), json!(variable.fill != Number::Int(0)), little_endian()),
        dtype => (json!(dtype.name()), number(dtype.hold(variable.fill).unwrap_or(variable.fill)), little_endian()),
    };
    let compressor = match pipeline {
        Pipeline::Written(Codec::None) | Pipeline::Stored(_) => None,
        Pipeline::Written(Codec::Zstd(level)) => Some(named("zstd", json!({"level": level, "checksum": false}))),
        Pipeline::Written(Codec::Gzip(level)) => Some(named("gzip", json!({"level": level}))),
        Pipeline::Written(Codec::Blosc(compressor, level, shuffle)) => Some(named(
            "blosc",
            json!({"cname": compressor.name(), "clevel": level, "shuffle": shuffle.name(),
                   "typesize": variable.dtype.size(), "blocksize": BLOSC_BLOCK_BYTES}),
        )),
    };
    let mut codecs: Vec<Value> = std::iter::once(to_bytes).chain(compressor).collect();
    if layout.shards.is_some() {
        let index_codecs = [little_endian(), json!({"name": "crc32c"})];
        let sharding = json!({"chunk_shape": layout.chunks, "codecs": codecs, "index_codecs": index_codecs, "index_location": "end"});
        codecs = vec![named("sharding_indexed", sharding)];
    }
    let mut attrs = array_attributes(variable);
    attrs.extend(masking_fill(variable).map(|fill| match fill {
        Number::Float(float) => ("_FillValue".to_owned(), json!(STANDARD.encode(float.to_le_bytes()))),
        Number::Int(_) => ("_FillValue".to_owned(), number(fill)),
    }));
    json!({
        "zarr_format": 3, "node_type": "array", "shape": variable.shape, "data_type": data_type,
        "chunk_grid": named("regular", json!({"chunk_shape": layout.object()})),
        "chunk_key_encoding": named("default", json!({"separator": "/"})),
        "fill_value": fill, "codecs": codecs, "dimension_names": variable.dims, "attributes": attrs,
    })
}

/// A filter as a format 2 codec, if numcodecs has it.
pub fn numcodec(filter: &Filter) -> Option<Value> {
    Some(match filter {
        Filter::Shuffle(size) => json!({"id": "shuffle", "elementsize": size}),
        Filter::Zlib(level) => json!({"id": "zlib", "level": level}),
        Filter::Gzip(level) => json!({"id": "gzip", "level": level}),
        Filter::Zstd(level) => json!({"id": "zstd", "level": level}),
        Filter::Blosc { cname, clevel, shuffle } => {
            json!({"id": "blosc", "cname": cname, "clevel": clevel, "shuffle": shuffle, "blocksize": BLOSC_BLOCK_BYTES})
        }
        Filter::Fletcher32 => json!({"id": "fletcher32"}),
        Filter::Crc32c => json!({"id": "crc32c"}),
        _ => return None,
    })
}

fn array_v2(&ArraySpec { variable, layout, pipeline }: &ArraySpec<'_>) -> Value {
    let (mut filters, compressor, big_endian) = match pipeline {
        Pipeline::Written(codec) => (Vec::new(), codec.filter().as_ref().and_then(numcodec), false),
        Pipeline::Stored(encoding) => {
            (encoding.filters.iter().filter_map(numcodec).collect(), None, encoding.big_endian)
        }
    };
    let dtype = match variable.dtype {
        DataType::String => {
            filters.insert(0, json!({"id": "vlen-utf8"}));
            "|O".to_owned()
        }
        dtype if dtype.size() == 1 => format!("|{}1", dtype.kind()),
        dtype => format!("{}{}{}", if big_endian { '>' } else { '<' }, dtype.kind(), dtype.size()),
    };
    // Here any fill masks, so with no `_FillValue` it is null and every chunk must be stored.
    json!({
        "zarr_format": 2, "shape": variable.shape, "chunks": layout.chunks, "dtype": dtype,
        "fill_value": masking_fill(variable).map(number), "order": "C",
        "filters": Some(filters).filter(|it| !it.is_empty()), "compressor": compressor,
    })
}

/// The `vlen-utf8` form of a chunk of strings.
pub fn encode_strings<'a>(strings: impl ExactSizeIterator<Item = &'a str>) -> Vec<u8> {
    let mut bytes = (strings.len() as u32).to_le_bytes().to_vec();
    for string in strings {
        bytes.extend((string.len() as u32).to_le_bytes());
        bytes.extend(string.as_bytes());
    }
    bytes
}
