//! Manifests as inputs: a JSON file, gzipped or not, or a Parquet folder.

use std::io;
use std::sync::Arc;

use anyhow::{Result, bail};
use zarrplan_core::dataset::{Dataset, Format, SourceFile};
use zarrplan_core::manifest::{self, Manifest, PARQUET_METADATA, Problem};
use zarrplan_core::size::MIB;
use zarrplan_core::source::{ReadAt, Stream};
use zarrplan_core::zarr::parse;

use super::with_decoder;
use crate::resources::Resources;
use crate::storage::{self, Found, Storage, concurrently};

/// Enough of a file to tell whether it is JSON, also through gzip.
const HEAD_BYTES: u64 = 1024;
/// Bytes in one request to a server.
const REQUEST_BYTES: usize = 16 * MIB as usize;

/// The manifests in one input: several if it is a JSON list.
pub struct Opened {
    /// With no password or signature in any path; `storage` remembers those.
    pub manifests: Vec<Manifest>,
    /// The JSON file, or the metadata of the Parquet folder.
    pub file: SourceFile,
}

/// Reads the input at `location`, if it is a manifest. Nothing that it points to is opened.
pub fn open(location: &str, storage: &Storage) -> Result<Option<Opened>> {
    match storage.find(location)? {
        Found::File(_) => {
            let (source, file) = storage.open_file(location)?;
            open_file(&source, &file, storage)
        }
        _ => open_folder(location, storage),
    }
}

/// Reads a file, if it is a JSON manifest.
pub(super) fn open_file(source: &Arc<dyn ReadAt>, file: &SourceFile, storage: &Storage) -> Result<Option<Opened>> {
    let mut head = vec![0; source.size().min(HEAD_BYTES) as usize];
    source.read_at(0, &mut head)?;
    if !manifest::looks_like_json(&head) {
        return Ok(None);
    }
    let buffer = if storage::is_remote(&file.location) { REQUEST_BYTES } else { 64 << 10 };
    let input = Stream::buffered(&**source, buffer);
    match manifest::read_json(&file.location, input, &|_| {}) {
        // A server's error message, or HDF5 with JSON in its user block: the scan says more about those.
        Err(error) if super::has_data_ending(&file.location) && !matches!(error.problem, Problem::Limit(_)) => Ok(None),
        read => Ok(Some(admit(read?, file.clone(), storage))),
    }
}

/// Reads a folder, if it is a Parquet manifest.
pub(super) fn open_folder(location: &str, storage: &Storage) -> Result<Option<Opened>> {
    let store = storage.store(location)?;
    if !is_parquet(&store)? {
        return Ok(None);
    }
    let read = manifest::read_parquet(location, &mut |key| store.get(key), &|_| {})?;
    Ok(Some(admit(vec![read], storage.stat(&store.location(PARQUET_METADATA))?, storage)))
}

/// Whether a folder has the metadata of a Parquet manifest.
pub fn is_parquet(store: &storage::Store) -> io::Result<bool> {
    let is_ours = |text: Vec<u8>| parse::json(&text).is_ok_and(|document| document.get("record_size").is_some());
    Ok(store.get(PARQUET_METADATA)?.is_some_and(is_ours))
}

fn admit(mut manifests: Vec<Manifest>, file: SourceFile, storage: &Storage) -> Opened {
    let files = manifests.iter_mut().flat_map(|manifest| &mut manifest.files);
    files.filter(|it| storage::is_remote(&it.location)).for_each(|it| it.location = storage.admit(&it.location));
    Opened { manifests, file }
}

impl Opened {
    /// Each dataset lists the manifest itself as its last file, so that a change to it is seen as one to any input.
    pub(super) fn into_datasets(self, storage: &Storage) -> Result<Vec<Dataset>> {
        let dataset = |manifest: Manifest| {
            let mut dataset = with_decoder(|decoder| manifest.into_dataset(storage, decoder))?;
            dataset.files.push(self.file.clone());
            Ok(dataset)
        };
        self.manifests.into_iter().map(dataset).collect()
    }
}

/// Compares the sources of manifests with what was recorded about them, and records what they are like now.
/// One of another size has been rewritten, so its chunks are no longer where the manifest says.
pub(super) fn refuse_rewritten(datasets: &mut [Dataset], storage: &Storage, resources: &Resources) -> Result<()> {
    for dataset in datasets.iter_mut().filter(|dataset| dataset.format == Format::Manifest) {
        let requests = dataset.files.iter().map(|file| resources.requests_for(&file.location)).max().unwrap_or(1);
        // A file that cannot be reached is reported if a chunk of it is wanted.
        let stat = |file: &SourceFile| io::Result::Ok(file.size.and_then(|_| storage.stat(&file.location).ok()));
        let (found, mut touched) = (concurrently(&dataset.files, requests, stat)?, Vec::new());
        for (file, now) in dataset.files.iter_mut().zip(found).filter_map(|(file, now)| Some((file, now?))) {
            let change = manifest::change(file, &now).map(|change| format!("{} {change}", file.location));
            match change {
                Some(change) if file.size != now.size => {
                    bail!(
                        "{}: since it was made, {change}; make the manifest again, or convert the files",
                        dataset.name
                    )
                }
                _ => touched.extend(change),
            }
            *file = SourceFile { location: std::mem::take(&mut file.location), ..now };
        }
        if let [first, rest @ ..] = &touched[..] {
            let more = if rest.is_empty() { String::new() } else { format!(", as do {} more", rest.len()) };
            dataset.notes.push(format!("{first} than when the manifest was made{more}; if rewritten, make it again"));
        }
    }
    Ok(())
}
