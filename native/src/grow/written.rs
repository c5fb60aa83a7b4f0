//! Which parts of a template have been written. Each job leaves a record of its own, so none waits for another.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;
use zarrplan_core::cube::Segment;
use zarrplan_core::dataset::join_path;
use zarrplan_core::grid::{self, Region};
use zarrplan_core::grow::steps::{self, Steps};
use zarrplan_core::grow::{self, Fitted};

use super::store::Grown;
use crate::storage::{Storage, Tuning, concurrently};
use crate::zarr_store::ZarrStore;

/// In a store's records, what marks it as a template.
pub(super) const MARK: &str = "template.json";
const FOLDER: &str = "written";

/// What a template was made for. Steps past these were appended.
#[derive(Serialize, Deserialize)]
pub(super) struct Mark {
    pub dim: String,
    pub steps: u64,
}

/// Per array, boxes that were written.
type Boxes = BTreeMap<String, Vec<Vec<Range<u64>>>>;

/// The records of a template.
pub(super) struct Written {
    steps: u64,
    boxes: Boxes,
}

fn mark(store: &Grown) -> Result<Option<Mark>> {
    let stored = store.zarr.store.get(&join_path(&store.books, MARK))?;
    Ok(stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}

/// The steps from the first to the last that `arrays` hold of those that the store has.
fn span(arrays: &[&Fitted]) -> Option<Range<u64>> {
    let own = |fitted: &&Fitted| Some(steps::hull(fitted.overlap().iter().map(Segment::region))?[fitted.axis?].clone());
    arrays.iter().filter_map(own).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

impl Written {
    /// The records that may concern `arrays`, if the store is a template.
    pub fn near(store: &Grown, arrays: &[&Fitted]) -> Result<Option<Self>> {
        span(arrays).map_or(Ok(None), |span| Self::read(store, span))
    }

    fn read(store: &Grown, span: Range<u64>) -> Result<Option<Self>> {
        let Some(Mark { steps, .. }) = mark(store)?.filter(|mark| mark.dim == store.dim) else { return Ok(None) };
        let folder = join_path(&store.books, FOLDER);
        let is_near = |name: &String| {
            let mut ends = name.split('-').map(|end| end.parse::<u64>().ok());
            ends.next()
                .flatten()
                .zip(ends.next().flatten())
                .is_some_and(|(start, end)| start < span.end && span.start < end)
        };
        let names: Vec<String> = store.zarr.store.children(&folder)?.into_iter().filter(is_near).collect();
        let records = concurrently(&names, store.requests, |name| store.zarr.store.get(&join_path(&folder, name)))?;
        let mut boxes = Boxes::new();
        for record in records.iter().flatten().filter_map(|bytes| serde_json::from_slice::<Boxes>(bytes).ok()) {
            record.into_iter().for_each(|(path, more)| boxes.entry(path).or_default().extend(more));
        }
        Ok(Some(Self { steps, boxes }))
    }

    /// The boxes that were written of the array at `path`, as far as they lie in one of this shape.
    fn of(&self, path: &str, shape: &[u64]) -> impl Iterator<Item = Region> {
        let boxes = self.boxes.get(path).into_iter().flatten().filter(|it| it.len() == shape.len());
        boxes.filter_map(|region| grid::intersect(region, &grid::whole(shape)))
    }

    /// The steps at which nothing that `fitted` holds has been written before.
    pub fn free(&self, fitted: &Fitted) -> Steps {
        let Some(axis) = fitted.axis else { return Vec::new() };
        let (own, mut taken) = (fitted.overlap(), steps::union(Some(self.steps..u64::MAX)));
        for region in self.of(&fitted.variable.path, &fitted.before) {
            taken.extend(own.iter().filter_map(|it| Some(grid::intersect(&it.region(), &region)?[axis].clone())));
        }
        steps::union(
            steps::only(&own, axis, &steps::others(&steps::union(taken))).iter().map(|it| it.axes[axis].range()),
        )
    }

    /// Records that `arrays` are in the store, if it is a template.
    pub fn record(store: &Grown, arrays: &[&Fitted]) -> Result<()> {
        let Some(span) = span(arrays) else { return Ok(()) };
        let Some(written) = Self::read(store, span.clone())? else { return Ok(()) };
        let mut boxes = Boxes::new();
        for (fitted, axis) in arrays.iter().filter_map(|it| Some((it, it.axis?))) {
            let (path, mut template) = (&fitted.variable.path, grid::whole(&fitted.before));
            template[axis].end = template[axis].end.min(written.steps);
            // What the inputs hold is all but its holes, and so many small files come to one box.
            let holes = steps::uncovered(&template, fitted.overlap().iter().map(Segment::region));
            let known = holes.into_iter().chain(written.of(path, &fitted.before));
            let new: Vec<_> = steps::uncovered(&template, known).into_iter().map(|it| it.to_vec()).collect();
            boxes.extend(Some((path.clone(), new)).filter(|it| !it.1.is_empty()));
        }
        if !boxes.is_empty() {
            let record = serde_json::to_vec(&boxes)?;
            let name = format!("{}/{FOLDER}/{}-{}-{:016x}.json", store.books, span.start, span.end, xxh3_64(&record));
            store.zarr.store.replace(&name, &record)?;
        }
        Ok(())
    }
}

/// Consecutive steps of which the same arrays lack something.
#[derive(Debug, Serialize)]
pub struct Gap {
    /// The index of the first.
    pub index: u64,
    /// How many there are.
    pub steps: u64,
    /// The first, as a date.
    pub first: String,
    /// The last.
    pub last: String,
    /// The arrays.
    pub variables: Vec<String>,
}

/// How far a template is filled.
#[derive(Debug, Serialize)]
pub struct Filling {
    /// The dimension that it was made along.
    pub dim: String,
    /// Its steps.
    pub steps: u64,
    /// How many of them lack something.
    pub steps_missing: u64,
    /// Which those are.
    pub missing: Vec<Gap>,
    /// How many arrays are to be written.
    #[serde(skip)]
    pub arrays: usize,
}

/// How far the store at `location` is filled, if it is a template.
pub fn filling(storage: &Storage, location: &str) -> Result<Option<Filling>> {
    let requests = Tuning::of(location).requests.unwrap_or(1);
    let zarr = ZarrStore::open(storage, location, requests)?;
    // A store with no time is no template.
    let Some(Ok(mut store)) = zarr.map(|zarr| Grown::new(zarr, storage, location, None, requests)) else {
        return Ok(None);
    };
    let Some(mark) = mark(&store)? else { return Ok(None) };
    store.dim = mark.dim;
    let Some(written) = Written::read(&store, 0..u64::MAX)? else { return Ok(None) };
    let (outline, dim) = (&store.outline, &store.dim);
    let mut lacking: Vec<(&str, Steps)> = Vec::new();
    for variable in &outline.variables {
        let keys = grow::ordering(outline, &variable.path, dim, true);
        let is_made =
            keys.is_some_and(|it| it.path == variable.path || it.attrs.text("bounds") == Some(variable.name()));
        let Some(axis) = variable.dims.iter().position(|it| it == dim).filter(|_| !is_made) else { continue };
        let mut template = grid::whole(&variable.shape);
        template[axis].end = template[axis].end.min(written.steps);
        let holes = steps::uncovered(&template, written.of(&variable.path, &variable.shape));
        lacking.push((&variable.path, steps::union(holes.iter().map(|hole| hole[axis].clone()))));
    }
    let mut edges: Vec<u64> = lacking.iter().flat_map(|it| &it.1).flat_map(|range| [range.start, range.end]).collect();
    edges.sort_unstable();
    edges.dedup();
    let mut missing = Vec::new();
    let ends: Vec<u64> = edges.windows(2).flat_map(|pair| [pair[0], pair[1] - 1]).collect();
    let dates = store.step_values(lacking.first().map_or("", |it| it.0), &ends)?;
    for (pair, dates) in edges.windows(2).zip(dates.chunks(2)) {
        let lacks = |steps: &Steps| {
            steps.get(steps.partition_point(|it| it.end <= pair[0])).is_some_and(|it| it.start <= pair[0])
        };
        let variables: Vec<String> = lacking.iter().filter(|it| lacks(&it.1)).map(|it| it.0.to_owned()).collect();
        let (first, last) = (dates[0].clone(), dates[1].clone());
        missing.extend(
            Some(Gap { index: pair[0], steps: pair[1] - pair[0], first, last, variables })
                .filter(|it| !it.variables.is_empty()),
        );
    }
    let (steps, steps_missing) = (store.unchanged().steps, missing.iter().map(|gap| gap.steps).sum());
    Ok(Some(Filling { dim: dim.clone(), steps, steps_missing, missing, arrays: lacking.len() }))
}
