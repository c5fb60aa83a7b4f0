//! An existing Zarr store, of either format, in a folder, in a bucket or on a web server.

mod chunks;
pub mod reference;

use std::io::{self, ErrorKind};

use anyhow::{Context, Result, anyhow, ensure};
use zarrplan_core::dataset::{Attributes, Dataset, join_path, split_path};
use zarrplan_core::grow;
use zarrplan_core::zarr::ZarrFormat;
use zarrplan_core::zarr::metadata::WORK_FOLDER;
use zarrplan_core::zarr::parse::{self, Array, Documents, Hierarchy};

pub use self::chunks::Object;
use crate::storage::{Storage, Store, concurrently};

const ROOT_DOCUMENTS: [&str; 5] = ["zarr.json", ".zmetadata", ".zgroup", ".zarray", ".zattrs"];
/// Deeper than any real hierarchy. It ends a walk round a loop of links.
const MAX_DEPTH: usize = 32;

/// A store whose metadata has been read.
pub struct ZarrStore {
    /// Its keys.
    pub store: Store,
    /// Its groups and arrays.
    pub hierarchy: Hierarchy,
    storage: Storage,
    requests: usize,
}

impl ZarrStore {
    /// Reads the metadata at `location`, with up to `requests` in flight. `None` if no store is there.
    /// As in xarray, consolidated metadata is believed where there is any.
    pub fn open(storage: &Storage, location: &str, requests: usize) -> Result<Option<Self>> {
        let store = storage.store(location)?;
        let root = store.root();
        let names = listed(store.children(""))?;
        let has = |name: &str| names.as_ref().is_none_or(|names| names.iter().any(|it| it == name));
        let keys: Vec<String> = ROOT_DOCUMENTS.into_iter().filter(|name| has(name)).map(str::to_owned).collect();
        let mut documents = read(&store, &keys, requests, names.is_none())?;
        if documents.keys().all(|key| key == ".zattrs") {
            ensure!(
                names.is_none() || !has(&format!("{WORK_FOLDER}/")),
                "{root} is an unfinished store; run the command that was writing it again to finish it"
            );
            return Ok(None);
        }
        // A Parquet manifest has this document too.
        if documents.get(".zmetadata").is_some_and(|document| document.get("record_size").is_some()) {
            return Ok(None);
        }
        let is_array = documents.contains_key(".zarray") || documents.get("zarr.json").is_some_and(is_v3_array);
        if !parse::is_consolidated(&documents) && !is_array {
            let names = names.with_context(|| {
                format!(
                    "{root} has no consolidated metadata, and a web server cannot be listed; use its bucket's URL, \
                     or run zarr.consolidate_metadata on it"
                )
            })?;
            documents.extend(walk(&store, &names, requests)?);
        }
        let hierarchy =
            Hierarchy::parse(documents).map_err(|cause| anyhow!("{root}: {cause}; write the store again"))?;
        Ok(Some(Self { store, hierarchy, storage: storage.clone(), requests }))
    }

    /// What is wrong, if the array's own documents do not say what the consolidated metadata says of it.
    pub fn disagreement(&self, array: &Array) -> Result<Option<String>> {
        let names = if self.hierarchy.format == ZarrFormat::V3 { &ROOT_DOCUMENTS[..1] } else { &ROOT_DOCUMENTS[3..] };
        let keys: Vec<String> = names.iter().map(|name| join_path(&array.prefix, name)).collect();
        let own = Hierarchy::parse(read(&self.store, &keys, 1, false)?).ok();
        let agrees = own.as_ref().and_then(|own| own.arrays.first()).is_some_and(|own| {
            let (a, b) = (&own.variable, &array.variable);
            let within = |a: &Attributes, b: &Attributes| a.iter().all(|(name, value)| b.get(name) == Some(value));
            (&a.shape, a.dtype, &a.encoding, &own.layout, own.keys)
                == (&b.shape, b.dtype, &b.encoding, &array.layout, array.keys)
                && within(&a.attrs, &b.attrs)
                && within(&b.attrs, &a.attrs)
        });
        Ok((!agrees).then(|| format!("{} is missing, or differs from the consolidated metadata", keys.join(" or "))))
    }

    /// As [`Self::open`], where a store must be there.
    pub fn expect(storage: &Storage, location: &str, requests: usize) -> Result<Self> {
        let missing = || format!("{} is not a Zarr store; check the path", storage.admit(location));
        Self::open(storage, location, requests)?.with_context(missing)
    }
}

/// Readers list a group's folder and warn of what is no array or group. They never list an array's, so our records
/// lie in that of the time coordinate, or else of the first array.
pub fn books(outline: &Dataset) -> String {
    let dim = grow::growing_dim(outline, None).ok();
    let time =
        dim.and_then(|dim| outline.variables.iter().find_map(|it| grow::ordering(outline, &it.path, &dim, true)));
    join_path(time.or(outline.variables.first()).map_or("", |it| &it.path), WORK_FOLDER)
}

fn is_v3_array(document: &serde_json::Value) -> bool {
    document["node_type"] == "array"
}

/// `None` where the storage cannot list.
fn listed<T>(listing: io::Result<T>) -> io::Result<Option<T>> {
    match listing {
        Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
        other => other.map(Some),
    }
}

/// Those of the documents at `keys` that exist. A server that hides its listing may deny a key that is `guessed`.
fn read(store: &Store, keys: &[String], requests: usize, guessed: bool) -> Result<Documents> {
    let found = concurrently(keys, requests, |key| {
        let text = match store.get(key) {
            Err(error) if guessed && error.kind() == ErrorKind::PermissionDenied => None,
            other => other?,
        };
        let document = text.map(|text| parse::json(&text)).transpose();
        let document = document.map_err(|cause| anyhow!("{}: {cause}; write the store again", store.location(key)))?;
        anyhow::Ok(document.map(|document| (key.clone(), document)))
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// The documents of every node below the root, a level at a time. The chunks of arrays are never listed.
fn walk(store: &Store, root_names: &[String], requests: usize) -> Result<Documents> {
    let folders_in = |parent: &str, names: &[String]| -> Vec<String> {
        let folders = names.iter().filter_map(|name| name.strip_suffix('/')).filter(|name| *name != WORK_FOLDER);
        folders.map(|name| join_path(parent, name)).collect()
    };
    let names: &[&str] =
        if root_names.iter().any(|it| it == "zarr.json") { &["zarr.json"] } else { &ROOT_DOCUMENTS[2..] };
    let (mut documents, mut level) = (Documents::new(), folders_in("", root_names));
    for _ in 0..MAX_DEPTH {
        let keys: Vec<String> =
            level.iter().flat_map(|folder| names.iter().map(|name| join_path(folder, name))).collect();
        let found = read(store, &keys, requests, false)?;
        let groups = found.iter().filter(|(key, document)| match split_path(key).1 {
            "zarr.json" => !is_v3_array(document),
            name => name == ".zgroup",
        });
        let groups: Vec<&str> = groups.map(|(key, _)| split_path(key).0).collect();
        level =
            concurrently(&groups, requests, |group| anyhow::Ok(folders_in(group, &store.children(group)?)))?.concat();
        documents.extend(found);
    }
    ensure!(level.is_empty(), "{} nests groups more than {MAX_DEPTH} deep; check it for a loop of links", store.root());
    Ok(documents)
}
