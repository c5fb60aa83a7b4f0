//! Finds where a store's chunks lie, so that the engine reads it as it reads any other input.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use zarrplan_core::combine::{self, Contents};
use zarrplan_core::dataset::{ChunkRef, Chunks, Dataset, Format, SourceFile, Storage, Values, Variable};
use zarrplan_core::grid;
use zarrplan_core::read::Stored;
use zarrplan_core::source::Open;
use zarrplan_core::zarr::ZarrFormat;
use zarrplan_core::zarr::parse::{Array, ShardIndex};

use super::{ZarrStore, listed, reference};
use crate::inputs::{self, Reader};
use crate::storage::{Found, concurrently};

/// On a web server each object of an array takes a request to find.
const MAX_PROBES: u64 = 1_000_000;

/// A stored chunk or shard: its C-order number, and its file.
pub type Object = (u64, SourceFile);

impl ZarrStore {
    /// The store as an input. Arrays that `selection` drops are not listed, and cannot be read.
    pub fn dataset(&self, selection: &combine::Options) -> Result<Dataset> {
        let arrays = &self.hierarchy.arrays;
        let outline = self.describe(Vec::new(), arrays.iter().map(|array| array.variable.clone()).collect());
        let selected = combine::selected(outline, selection)?;
        let (kept, dropped): (Vec<_>, Vec<_>) =
            arrays.iter().partition(|array| selected.contains(&*array.variable.path));
        let listings = concurrently(&kept, self.requests, |array| match array.variable.storage {
            Storage::Chunked(_) => self.objects(array),
            _ => Ok(Vec::new()),
        })?;
        let mut dataset = self.dataset_of(kept.into_iter().zip(listings).collect())?;
        let unlisted = |array: &Array| Variable {
            storage: Storage::Unsupported("was not selected".into()),
            ..array.variable.clone()
        };
        dataset.variables.extend(dropped.into_iter().map(unlisted));
        Ok(dataset)
    }

    /// All of one array, as stored.
    pub fn values(&self, array: &Array) -> Result<Values> {
        let dataset = self.dataset_of(vec![(array, self.objects(array)?)])?;
        Ok(Reader::new(&self.storage, 1).values(&[(&dataset, &dataset.variables[0])])?.remove(0))
    }

    /// A dataset of these arrays, each with its [objects](Self::objects).
    pub fn dataset_of(&self, arrays: Vec<(&Array, Vec<Object>)>) -> Result<Dataset> {
        let (mut files, mut variables) = (Vec::new(), Vec::new());
        for (array, objects) in arrays {
            variables.push(self.variable(array, &objects, files.len())?);
            files.extend(objects.into_iter().map(|(_, file)| file));
        }
        Ok(self.describe(files, variables))
    }

    /// Its arrays in the hierarchy's order, with no chunks.
    pub fn outline(&self) -> Dataset {
        self.describe(Vec::new(), self.hierarchy.arrays.iter().map(|array| array.variable.clone()).collect())
    }

    fn describe(&self, files: Vec<SourceFile>, variables: Vec<Variable>) -> Dataset {
        Dataset {
            name: self.store.root().to_owned(),
            format: Format::Zarr(if self.hierarchy.format == ZarrFormat::V2 { 2 } else { 3 }),
            files,
            root: String::new(),
            groups: self.hierarchy.groups.clone(),
            variables,
            notes: Vec::new(),
        }
    }

    /// The objects of `array` that exist, sorted by number.
    pub fn objects(&self, array: &Array) -> Result<Vec<Object>> {
        let Some(entries) = listed(self.store.list(&array.prefix))? else { return self.probe(array) };
        let number = |key: &str| array.object_number(key[array.prefix.len()..].trim_start_matches('/'));
        let numbered =
            entries.into_iter().filter_map(|entry| Some((number(&entry.key)?, self.store.source_file(entry))));
        let mut objects: Vec<Object> = numbered.collect();
        objects.sort_unstable_by_key(|(number, _)| *number);
        Ok(objects)
    }

    fn probe(&self, array: &Array) -> Result<Vec<Object>> {
        let (counts, root, path) = (array.object_counts(), self.store.root(), &array.variable.path);
        ensure!(
            grid::volume(counts) <= MAX_PROBES,
            "{root}: `{path}` has over {MAX_PROBES} objects, and a web server cannot be listed; use its bucket's URL"
        );
        let numbers: Vec<u64> = (0..grid::volume(counts)).collect();
        let found = concurrently(&numbers, self.requests, |&number| {
            let found = self.storage.find(&self.store.location(&array.object_key(&grid::unravel(number, counts))))?;
            anyhow::Ok(if let Found::File(file) = found { Some((number, file)) } else { None })
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// `objects` are the dataset's files from `first_file` on.
    fn variable(&self, array: &Array, objects: &[Object], first_file: usize) -> Result<Variable> {
        let mut variable = array.variable.clone();
        match (&mut variable.storage, array.unknown_codec()) {
            (Storage::Unsupported(_), _) => {}
            (storage, Some(codec)) => {
                *storage = match reference::Reader::new(self, array) {
                    Ok(_) if array.text.is_none() => Storage::Delegated(array.layout.chunks.clone()),
                    _ => Storage::Unsupported(format!("is stored with `{codec}`, which this build cannot decode")),
                };
            }
            (Storage::Chunked(Chunks { refs, .. }), None) if array.text.is_none() => {
                *refs = self.refs(array, objects, first_file)?;
            }
            (storage, None) => {
                *storage = Storage::Inline;
                variable.values = Some(Arc::new(self.strings(array, objects)?));
            }
        }
        Ok(variable)
    }

    /// Reads an array of strings from its `objects`.
    pub fn strings(&self, array: &Array, objects: &[Object]) -> Result<Values> {
        let chunks = concurrently(&self.refs(array, objects, 0)?, self.requests, |chunk| {
            anyhow::Ok((chunk.number, self.fetch(&objects[chunk.file as usize].1, chunk.offset, chunk.len)?))
        })?;
        let strings = array.strings(chunks, &mut inputs::decoder());
        strings.map_err(|cause| anyhow!("{}: {cause}; write the store again", self.store.root()))
    }

    fn fetch(&self, file: &SourceFile, offset: u64, len: u64) -> Result<Vec<u8>> {
        let (source, mut bytes) = (self.storage.open(&file.location)?, Vec::new());
        let fetched = Stored { file: 0, offset, len, count: 1, stride: 0 }.fetch(&*source, &mut bytes, 0);
        fetched.with_context(|| format!("cannot read {}", file.location))?;
        Ok(bytes)
    }

    fn refs(&self, array: &Array, objects: &[Object], first_file: usize) -> Result<Vec<ChunkRef>> {
        let files = u32::try_from(first_file + objects.len()).context("the store has too many objects")?;
        let numbered = objects.iter().zip(first_file as u32..files);
        let Some(index) = array.shard_index else {
            let whole = |((number, object), file): (&Object, u32)| ChunkRef {
                number: *number,
                offset: 0,
                len: object.size.unwrap_or(0),
                file,
                filter_mask: 0,
            };
            return Ok(numbered.map(whole).collect());
        };
        let shards: Vec<_> = numbered.collect();
        let mut refs =
            concurrently(&shards, self.requests, |(shard, file)| self.shard(array, index, shard, *file))?.concat();
        refs.sort_unstable_by_key(|chunk| chunk.number);
        Ok(refs)
    }

    fn shard(&self, array: &Array, index: ShardIndex, (number, object): &Object, file: u32) -> Result<Vec<ChunkRef>> {
        let corrupt = |cause| anyhow!("the shard {} is corrupt: {cause}; write the store again", object.location);
        let size = object.size.unwrap_or(0);
        let range = index.range(size).map_err(corrupt)?;
        let ranges = index.parse(&self.fetch(object, range.start, range.end - range.start)?, size).map_err(corrupt)?;
        let counts = grid::chunk_counts(&array.variable.shape, &array.layout.chunks);
        let per_shard = grid::chunk_counts(array.layout.object(), &array.layout.chunks);
        let cells = grid::indices(&grid::chunk_region(&grid::unravel(*number, array.object_counts()), &per_shard));
        let inside = cells.zip(ranges).filter(|(cell, _)| cell.iter().zip(&counts).all(|(at, count)| at < count));
        let stored = inside.filter_map(|(cell, range)| {
            let (number, range) = (grid::ravel(&cell, &counts), range?);
            Some(ChunkRef { number, offset: range.start, len: range.end - range.start, file, filter_mask: 0 })
        });
        Ok(stored.collect())
    }
}
