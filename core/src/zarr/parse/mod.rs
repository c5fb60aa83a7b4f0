//! Reads the metadata of a Zarr store or a manifest, in format 2 or 3, as xarray sees it.
//!
//! ```
//! use zarrplan_core::zarr::parse::{Documents, Hierarchy, json};
//! let array = br#"{"zarr_format":2,"shape":[4],"chunks":[2],"dtype":"<f4","fill_value":NaN}"#;
//! let documents = Documents::from([("v/.zarray".to_owned(), json(array).unwrap())]);
//! let hierarchy = Hierarchy::parse(documents).unwrap();
//! assert_eq!(hierarchy.chunk("v/1"), Some((0, 1)));
//! ```

mod array;
mod attributes;
mod codecs;
mod keys;
mod shard;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use array::Array;
pub use attributes::{json, to_text};
pub use keys::ChunkKeys;
pub(crate) use keys::leading_number;
use serde_json::Value;
pub use shard::ShardIndex;
pub use text::TextLayout;

use super::ZarrFormat;
use super::metadata::WORK_FOLDER;
use crate::dataset::{Group, MAX_GROUP_DEPTH, join_path, split_path};

/// Metadata documents by their keys, such as `v/.zarray` or `zarr.json`.
pub type Documents = BTreeMap<String, Value>;

/// Why metadata, a shard's index or a chunk of strings could not be read. The caller adds the store.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(pub String);

impl From<&str> for ParseError {
    fn from(message: &str) -> Self {
        Self(message.to_owned())
    }
}

/// Whether `key` names a metadata document.
pub fn is_document(key: &str) -> bool {
    matches!(split_path(key).1, "zarr.json" | ".zarray" | ".zattrs" | ".zgroup" | ".zmetadata")
}

/// The groups and arrays of a store.
#[derive(Clone, Debug)]
pub struct Hierarchy {
    /// The format of the documents.
    pub format: ZarrFormat,
    /// Every group, parents first, also those that have no document.
    pub groups: Vec<Group>,
    /// Every array, sorted by path.
    pub arrays: Vec<Array>,
    by_prefix: HashMap<String, usize>,
}

impl Hierarchy {
    /// Reads `documents`. The root's consolidated metadata supplies those that are not among them.
    pub fn parse(mut documents: Documents) -> Result<Self, ParseError> {
        for (key, document) in consolidated(&mut documents)? {
            documents.entry(key).or_insert(document);
        }
        let has = |name| documents.keys().any(|key| split_path(key).1 == name);
        let format = match (has("zarr.json"), has(".zarray") || has(".zgroup")) {
            (true, _) => ZarrFormat::V3,
            (false, true) => ZarrFormat::V2,
            (false, false) => return Err("it has no Zarr metadata (zarr.json, .zgroup or .zarray)".into()),
        };
        let mut groups = BTreeMap::from([(String::new(), Arc::default())]);
        let (mut arrays, mut unnamed) = (Vec::new(), array::UnnamedDims::default());
        for (key, document) in &documents {
            let (prefix, name) = split_path(key);
            let (is_array, attrs) = match (format, name) {
                (ZarrFormat::V3, "zarr.json") => (document["node_type"] == "array", document.get("attributes")),
                (ZarrFormat::V2, ".zarray" | ".zgroup") => {
                    (name == ".zarray", documents.get(&join_path(prefix, ".zattrs")))
                }
                _ => continue,
            };
            let invalid = |cause: ParseError| ParseError(format!("`{key}` is not valid Zarr metadata: {cause}"));
            let is_taken = |name| matches!(name, "" | "." | ".." | WORK_FOLDER) || is_document(name);
            if !prefix.is_empty() && prefix.split('/').any(is_taken) {
                return Err(invalid("its path has an empty name, `.`, `..` or the name of a store's own file".into()));
            }
            if prefix.matches('/').count() > MAX_GROUP_DEPTH {
                return Err(invalid(ParseError(format!("its groups are nested more than {MAX_GROUP_DEPTH} deep"))));
            }
            let attrs = attrs.unwrap_or(&Value::Null);
            if is_array {
                arrays.push(Array::parse(format, prefix, document, attrs, &mut unnamed).map_err(invalid)?);
            } else if document.is_object() && (format == ZarrFormat::V2 || document["node_type"] == "group") {
                groups.insert(prefix.to_owned(), Arc::new(attributes::read(attrs).map_err(invalid)?));
            } else {
                return Err(invalid("it is neither a group nor an array".into()));
            }
            for (at, _) in prefix.match_indices('/') {
                groups.entry(prefix[..at].to_owned()).or_default();
            }
        }
        if let (Some(attrs), false) = (documents.get(".zattrs"), has(".zgroup") || documents.contains_key(".zarray")) {
            groups.insert(String::new(), Arc::new(attributes::read(attrs)?));
        }
        // The keys of what lies in an array's folder could be those of its chunks.
        let is_alone = arrays.len() == 1 && groups.len() == 1;
        if let Some(array) = arrays.iter().find(|array| groups.contains_key(&array.prefix) && !is_alone) {
            return Err(ParseError(format!("`/{}` is both an array and a group", array.prefix)));
        }
        text::ration(&mut arrays);
        arrays.sort_by(|a, b| a.prefix.cmp(&b.prefix));
        Ok(Self {
            format,
            groups: groups.into_iter().map(|(path, attrs)| Group { path, attrs }).collect(),
            by_prefix: arrays.iter().enumerate().map(|(at, array)| (array.prefix.clone(), at)).collect(),
            arrays,
        })
    }

    /// The array whose variable has this path.
    pub fn array(&self, path: &str) -> Option<&Array> {
        let at = self.by_prefix.get(path).or(self.by_prefix.get(""))?;
        Some(&self.arrays[*at]).filter(|array| &*array.variable.path == path)
    }

    /// The position of the array that `key` belongs to, and the C-order number of the chunk or shard that it names.
    pub fn chunk(&self, key: &str) -> Option<(usize, u64)> {
        let mut splits = key.match_indices('/').map(|(at, _)| (&key[..at], &key[at + 1..])).chain([("", key)]);
        let (at, rest) = splits.find_map(|(prefix, rest)| Some((*self.by_prefix.get(prefix)?, rest)))?;
        Some((at, self.arrays[at].object_number(rest)?))
    }
}

/// Whether the root's documents describe the whole store.
pub fn is_consolidated(documents: &Documents) -> bool {
    let inline = documents.get("zarr.json").is_some_and(|root| root["consolidated_metadata"]["metadata"].is_object());
    inline || documents.contains_key(".zmetadata")
}

/// Takes the consolidated documents out of the root's, under the keys that they would have on their own.
pub fn consolidated(documents: &mut Documents) -> Result<Vec<(String, Value)>, ParseError> {
    let mut found = Vec::new();
    if let Some(mut root) = documents.remove(".zmetadata") {
        let Some(Value::Object(entries)) = root.get_mut("metadata").map(Value::take) else {
            return Err("`.zmetadata` has no `metadata` object".into());
        };
        for (key, document) in entries {
            // Kerchunk nests each document as a string.
            found.push((key, if let Value::String(text) = document { json(text.as_bytes())? } else { document }));
        }
    }
    let inline = documents.get_mut("zarr.json").and_then(|root| root.pointer_mut("/consolidated_metadata/metadata"));
    if let Some(Value::Object(entries)) = inline.map(Value::take) {
        found.extend(entries.into_iter().map(|(path, document)| (join_path(&path, "zarr.json"), document)));
    }
    Ok(found)
}
