//! A store that is being written to: reading small parts of it, and making its arrays longer.

use std::io::ErrorKind;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use zarrplan_core::cf::packing::Packing;
use zarrplan_core::cf::time::{self, TimeUnits};
use zarrplan_core::combine::Contents;
use zarrplan_core::dataset::{Dataset, SourceFile, Storage as Stored, Values, Variable, join_path};
use zarrplan_core::grid::{self, Index, Region};
use zarrplan_core::grow::{self, Fitted, steps};
use zarrplan_core::zarr::ZarrFormat;
use zarrplan_core::zarr::parse::{self, Array};

use super::Change;
use super::memory::Memory;
use crate::engine::Engine;
use crate::inputs::Reader;
use crate::storage::{Storage, concurrently};
use crate::zarr_store::{ZarrStore, books};

/// Documents that are replaced at the same time share one commit of the file system's journal.
const REPLACED_AT_ONCE: usize = 16;

/// An open store, and the dimension along which it is written.
pub(super) struct Grown {
    pub zarr: ZarrStore,
    /// Its arrays in the hierarchy's order, with no chunks.
    pub outline: Dataset,
    pub dim: String,
    /// The folder for our own records.
    pub books: String,
    pub requests: usize,
    storage: Storage,
    location: String,
    /// Tells this store from one with the same metadata that has replaced it.
    stamp: Option<SourceFile>,
}

/// Part of an array, as a dataset of that one variable.
pub(super) struct Window {
    pub dataset: Dataset,
    /// Where it begins in the array.
    pub origin: Index,
}

impl Grown {
    pub fn open(engine: Engine<'_>, location: &str, dim: Option<&str>) -> Result<Self> {
        let (storage, requests) = (engine.storage, engine.resources.requests_for(location));
        let zarr = ZarrStore::open(storage, location, requests)?.with_context(|| {
            let name = storage.admit(location);
            format!(
                "{name} is no Zarr store; name the store last, or make one with `zarrplan convert` or `create-template`"
            )
        })?;
        Self::new(zarr, storage, location, dim, requests)
    }

    pub fn new(zarr: ZarrStore, storage: &Storage, location: &str, dim: Option<&str>, requests: usize) -> Result<Self> {
        let outline = zarr.outline();
        let is_bare = zarr.hierarchy.arrays.iter().any(|array| array.prefix.is_empty());
        ensure!(!is_bare, "{} is a single array; name the store that holds it and its coordinates", outline.name);
        let (dim, books) = (grow::growing_dim(&outline, dim)?, books(&outline));
        let (storage, location) = (storage.clone(), location.to_owned());
        let opened = Self { zarr, outline, dim, books, requests, storage, location, stamp: None };
        Ok(Self { stamp: opened.stamp(), ..opened })
    }

    fn stamp(&self) -> Option<SourceFile> {
        self.storage.stat(&self.zarr.store.location(&self.shape_key(self.zarr.hierarchy.arrays.first()?))).ok()
    }

    /// The store as it is by now.
    pub fn reopened(&self) -> Result<Self> {
        let zarr = ZarrStore::expect(&self.storage, &self.location, self.requests)?;
        Self::new(zarr, &self.storage, &self.location, Some(&self.dim), self.requests)
    }

    /// The store as it will be once these arrays are published.
    pub fn with_shapes(mut self, arrays: &[&Fitted]) -> Self {
        for Fitted { array, variable, .. } in arrays {
            self.zarr.hierarchy.arrays[*array].resize(&variable.shape);
            self.outline.variables[*array].shape.clone_from(&variable.shape);
        }
        self
    }

    pub fn name(&self) -> &str {
        &self.outline.name
    }

    pub fn array(&self, fitted: &Fitted) -> &Array {
        &self.zarr.hierarchy.arrays[fitted.array]
    }

    /// The length of the dimension in each array that has it.
    pub fn lengths(&self) -> impl Iterator<Item = u64> {
        self.outline.variables.iter().filter_map(|it| Some(it.shape[it.dims.iter().position(|dim| *dim == self.dim)?]))
    }

    /// The report of a run that does nothing.
    pub fn unchanged(&self) -> Change {
        let steps = self.lengths().min().unwrap_or(0);
        Change { store: self.name().to_owned(), dim: self.dim.clone(), steps, ..Change::default() }
    }

    /// Whether its arrays are no longer as they were when it was opened.
    pub fn has_changed(&self) -> Result<bool> {
        let now = ZarrStore::expect(&self.storage, &self.location, self.requests)?.hierarchy.arrays;
        let is_same = now.iter().map(|it| &it.document).eq(self.zarr.hierarchy.arrays.iter().map(|it| &it.document));
        Ok(!is_same || self.stamp() != self.stamp)
    }

    /// The part of `array` that holds `regions`, of which only the objects numbered in `wanted` are looked for.
    pub fn window(
        &self,
        array: &Array,
        regions: &[Region],
        wanted: Option<&[Range<u64>]>,
        requests: usize,
    ) -> Result<Window> {
        let is_wanted = |number: &u64| {
            wanted.is_none_or(|it| {
                it.get(it.partition_point(|range| range.end <= *number)).is_some_and(|it| it.contains(number))
            })
        };
        let numbers = steps::objects(regions, &array.variable.shape, array.layout.object()).into_iter().flatten();
        let found = concurrently(&numbers.filter(is_wanted).collect::<Vec<_>>(), requests, |&number| {
            let key = array.object_key(&grid::unravel(number, array.object_counts()));
            match self.storage.stat(&self.zarr.store.location(&key)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                found => found.map(|file| Some((number, file))),
            }
        })?;
        let mut dataset = self.zarr.dataset_of(vec![(array, found.into_iter().flatten().collect())])?;
        if let Stored::Unsupported(reason) = &dataset.variables[0].storage {
            return Err(anyhow!(
                "{}: `{}` {reason}; write the store again without it",
                self.name(),
                array.variable.path
            ));
        }
        let hull = steps::hull(regions.iter().cloned()).unwrap_or_else(|| grid::whole(&array.variable.shape));
        let origin = grow::crop(&mut dataset.variables[0], &hull);
        Ok(Window { dataset, origin })
    }

    /// A range of a coordinate.
    pub fn read_steps(&self, coordinate: &Variable, range: Range<u64>) -> Result<Values> {
        let array = self.zarr.hierarchy.array(&coordinate.path).context("the coordinate is not in the store")?;
        let Window { dataset, origin } =
            self.window(array, &[Region::from_iter([range.clone()])], None, self.requests)?;
        let within = (range.start - origin[0]) as usize..(range.end - origin[0]) as usize;
        Ok(match Reader::new(&self.storage, 1).values(&[(&dataset, &dataset.variables[0])])?.remove(0) {
            Values::Text(strings) => Values::Text(within.filter_map(|at| strings.get(at)).collect()),
            Values::Fixed(dtype, bytes) => {
                Values::Fixed(dtype, bytes[within.start * dtype.size()..within.end * dtype.size()].to_vec())
            }
        })
    }

    /// Rising `steps` of the array at `path`, as users know them.
    pub fn step_values(&self, path: &str, steps: &[u64]) -> Result<Vec<String>> {
        let numbered = |step: &u64| format!("step {step}");
        let keys = grow::ordering(&self.outline, path, &self.dim, true);
        let Some((keys, (&first, &last))) = keys.zip(steps.first().zip(steps.last())) else {
            return Ok(steps.iter().map(numbered).collect());
        };
        let (values, units) = (self.read_steps(keys, first..last + 1)?, TimeUnits::of(&keys.attrs));
        let packing = Packing::of(keys.dtype, &keys.attrs);
        let show = |at: usize| {
            values.strings().get(at).map(str::to_owned).or_else(|| {
                let value = packing.decode(&values.bytes()[at * keys.dtype.size()..])?;
                let date = units.and_then(|it| Some(time::format_instant(it.instant(value)?, it.calendar)));
                Some(date.unwrap_or_else(|| value.to_string()))
            })
        };
        Ok(steps.iter().map(|step| show((step - first) as usize).unwrap_or_else(|| numbered(step))).collect())
    }

    /// A step of the array at `path`, for a message.
    pub fn show_step(&self, path: &str, step: u64) -> Result<String> {
        Ok(format!("`{}` = {}", self.dim, self.step_values(path, &[step])?.concat()))
    }

    /// The key of the document that holds an array's shape.
    fn shape_key(&self, array: &Array) -> String {
        join_path(&array.prefix, if self.zarr.hierarchy.format == ZarrFormat::V3 { "zarr.json" } else { ".zarray" })
    }

    fn document(&self, key: &str) -> Result<Option<Value>> {
        let parsed = self.zarr.store.get(key)?.map(|text| parse::json(&text)).transpose();
        parsed.map_err(|cause| anyhow!("{}: {cause}; write the store again", self.zarr.store.location(key)))
    }

    /// Refuses arrays that would change and that cannot be written as they are stored, or not safely.
    pub fn check_writable(&self, arrays: &[&Fitted], memory: &Memory) -> Result<()> {
        let changed: Vec<&Array> =
            arrays.iter().filter(|it| !it.changed().is_empty()).map(|it| self.array(it)).collect();
        let name = self.name();
        concurrently(&changed, self.requests, |array| {
            let path = &array.variable.path;
            let is_ours = array.shard_index.is_none_or(|it| it.checksum && !it.at_start && !it.big_endian);
            ensure!(
                array.compressor().is_some() && is_ours && !matches!(array.variable.storage, Stored::Unsupported(_)),
                "{name}: `{path}` is stored with a type or codecs that zarrplan does not write; make a store that can \
                 grow with `zarrplan convert {name} NEW_STORE`"
            );
            // An append of ours that has not ended leaves the same difference, and nothing there is data yet.
            let own = self.document(&self.shape_key(array))?;
            ensure!(
                memory.is_pending || own.is_none_or(|own| own["shape"] == array.document["shape"]),
                "{name}: `{path}` has another shape than its consolidated metadata says, so writing could destroy \
                 steps; run zarr.consolidate_metadata on the store"
            );
            Ok(())
        })
        .map(drop)
    }

    /// Gives arrays their new shapes: first in their own documents, coordinates last, and then for readers of the
    /// consolidated metadata all at once. Nothing else in the documents changes.
    pub fn publish(&self, arrays: &[&Fitted]) -> Result<()> {
        let store = &self.zarr.store;
        let grown: Vec<&Fitted> = arrays.iter().copied().filter(|it| it.before != it.variable.shape).collect();
        if grown.is_empty() {
            return Ok(());
        }
        let orders = |it: &&Fitted| {
            grow::ordering(&self.outline, &it.variable.path, &self.dim, true)
                .is_some_and(|keys| *keys.path == it.variable.path)
        };
        let (coordinates, data): (Vec<&Fitted>, Vec<&Fitted>) = grown.iter().copied().partition(orders);
        for batch in [data, coordinates] {
            concurrently(&batch, self.requests.max(REPLACED_AT_ONCE), |fitted| {
                let (array, key) = (self.array(fitted), self.shape_key(self.array(fitted)));
                let mut document =
                    self.document(&key)?.filter(Value::is_object).unwrap_or_else(|| array.document.clone());
                document["shape"] = json!(fitted.variable.shape);
                anyhow::Ok(store.replace(&key, parse::to_text(&document).as_bytes())?)
            })?;
        }
        store.flush()?;
        let is_v3 = self.zarr.hierarchy.format == ZarrFormat::V3;
        let (root_key, entries) =
            if is_v3 { ("zarr.json", "/consolidated_metadata/metadata") } else { (".zmetadata", "/metadata") };
        if let Some(mut root) = self.document(root_key)?
            && let Some(Value::Object(entries)) = root.pointer_mut(entries)
        {
            for (fitted, array) in grown.iter().map(|it| (it, self.array(it))) {
                let mut document = array.document.clone();
                document["shape"] = json!(fitted.variable.shape);
                entries.insert(if is_v3 { array.prefix.clone() } else { self.shape_key(array) }, document);
            }
            store.replace(root_key, parse::to_text(&root).as_bytes())?;
        }
        Ok(store.flush()?)
    }
}
