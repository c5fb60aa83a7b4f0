//! The scanned and joined inputs in compact form, so that no part scans them again, and the checks that they still
//! are what was scanned.

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use zarrplan_core::cube::{Cube, CubeVariable};
use zarrplan_core::dataset::{Dataset, Format, SourceFile};
use zarrplan_core::read::Cells;
use zarrplan_core::{grid, manifest, sharing};

use super::Order;
use super::plan::PLAN_AGAIN;
use crate::engine::Engine;
use crate::inputs;
use crate::storage::{self, Storage, concurrently};

/// A cube, less what only joining needed.
#[derive(Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub cube: Cube,
    /// The datasets whose URLs had secrets, which are never stored.
    signed: BTreeSet<usize>,
}

pub(super) fn write(cube: &Cube, storage: &Storage) -> Result<Vec<u8>> {
    let (mut datasets, mut signed) = (Vec::with_capacity(cube.datasets.len()), BTreeSet::new());
    for (at, dataset) in cube.datasets.iter().enumerate() {
        let mut plain = |location: &str| {
            let plain = storage::redact(location);
            signed.extend((plain != location || storage.has_secret(location)).then_some(at));
            storage::absolute(&plain)
        };
        let name = plain(&dataset.name)?;
        let file = |it: &SourceFile| anyhow::Ok(SourceFile { location: plain(&it.location)?, ..it.clone() });
        let files = dataset.files.iter().map(file).collect::<Result<_>>()?;
        let (groups, variables, notes) = Default::default();
        datasets.push(Dataset {
            name,
            format: dataset.format,
            files,
            root: dataset.root.clone(),
            groups,
            variables,
            notes,
        });
    }
    let mut variables = cube.variables.clone();
    for variable in &mut variables {
        if variable.values.is_some() {
            variable.sources.truncate(1);
            variable.segments.clear();
        }
        for source in variable.sources.iter_mut().filter(|source| source.computed.is_none()) {
            let kept = &mut datasets[source.dataset].variables;
            kept.push(source.stored(&cube.datasets).1.clone());
            source.variable = kept.len() - 1;
        }
    }
    let cube =
        Cube { datasets, variables, groups: cube.groups.clone(), joined: cube.joined.clone(), notes: Vec::new() };
    let snapshot = Snapshot { cube, signed };
    Ok(sharing::scope(|| postcard::to_allocvec(&snapshot))?)
}

pub(super) fn read(bytes: &[u8]) -> Result<Snapshot> {
    sharing::scope(|| postcard::from_bytes(bytes))
        .with_context(|| format!("another build froze the plan; {PLAN_AGAIN}"))
}

impl Snapshot {
    /// Learns the secrets of signed URLs again, from this process's own arguments and from the manifests among them.
    pub fn restore_secrets(&mut self, order: Order<'_>) -> Result<()> {
        let Engine { storage, resources } = order.engine;
        if !self.signed.is_empty() {
            inputs::expand(order.inputs, storage, &mut Vec::new())?;
        }
        for &at in &self.signed {
            let dataset = &mut self.cube.datasets[at];
            if dataset.format == Format::Manifest {
                let found = inputs::scan(std::slice::from_ref(&dataset.name), storage, resources)?;
                let is_same = |(now, then): (&SourceFile, &SourceFile)| {
                    storage::absolute(&storage::redact(&now.location)).is_ok_and(|it| it == then.location)
                };
                let Some(found) = found.into_iter().find(|it| it.files.iter().zip(&dataset.files).all(is_same)) else {
                    bail!("{} has changed since the parts were planned; {PLAN_AGAIN}", dataset.name)
                };
                dataset.files.iter_mut().zip(found.files).for_each(|(then, now)| then.location = now.location);
            }
        }
        Ok(())
    }

    /// Refuses if any input has changed. One that has gone, or that takes a secret to reach, cannot spoil finished
    /// work: each part checked what it read.
    pub fn check_all(&self, engine: Engine<'_>) -> Result<()> {
        let mut files = Vec::new();
        for (_, dataset) in self.cube.datasets.iter().enumerate().filter(|(at, _)| !self.signed.contains(at)) {
            let is_listed = matches!(dataset.format, Format::Zarr(_)) && !dataset.name.starts_with("http");
            let listed = if is_listed { engine.storage.list(&dataset.name)? } else { Vec::new() };
            let listed: HashMap<&str, &SourceFile> = listed.iter().map(|it| (it.location.as_str(), it)).collect();
            for file in &dataset.files {
                match listed.get(file.location.as_str()) {
                    Some(now) => compare(file, now)?,
                    None => files.push(file),
                }
            }
        }
        check(engine, files, true)
    }
}

/// The files that hold `region` of `variable`.
pub(super) fn files_of<'a>(
    datasets: &'a [Dataset],
    variable: &CubeVariable,
    region: &[Range<u64>],
) -> Vec<&'a SourceFile> {
    let mut files = Vec::new();
    for segment in variable.segments.iter().filter(|_| variable.values.is_none()) {
        let source = &variable.sources[segment.source];
        let (dataset, stored) = (&datasets[source.dataset], source.stored(datasets).1);
        let cells = Cells::new(dataset, stored);
        if dataset.files.len() == 1 || cells.is_delegated() {
            files.extend(&dataset.files);
        } else if let Some(wanted) = segment.source_region(stored.shape.len(), region) {
            let located = grid::indices(&grid::touched(&wanted, &cells.shape)).filter_map(|cell| cells.locate(&cell));
            files.extend(
                located.map(|it| it.file).collect::<BTreeSet<_>>().iter().map(|at| &dataset.files[*at as usize]),
            );
        }
    }
    files
}

/// Refuses if one of `files` is not as it was scanned. A server's files are held to this version from now on.
pub(super) fn check(engine: Engine<'_>, mut files: Vec<&SourceFile>, may_be_gone: bool) -> Result<()> {
    files.retain(|file| file.size.is_some());
    files.sort_unstable_by_key(|file| &file.location);
    files.dedup();
    let remote = files.iter().find(|file| storage::is_remote(&file.location));
    let requests = remote.map_or(1, |file| engine.resources.requests_for(&file.location));
    let one = |file: &&SourceFile| match engine.storage.stat(&file.location) {
        Err(error) if may_be_gone && error.kind() == ErrorKind::NotFound => Ok(()),
        now => compare(file, &now?),
    };
    concurrently(&files, requests, one).map(drop)
}

fn compare(then: &SourceFile, now: &SourceFile) -> Result<()> {
    let Some(change) = manifest::change(then, now) else { return Ok(()) };
    bail!("since the parts were planned, {} {change}; {PLAN_AGAIN}", storage::redact(&then.location))
}
