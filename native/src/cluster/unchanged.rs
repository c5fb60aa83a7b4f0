//! Checks that inputs still are what was scanned.

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::ops::Range;

use anyhow::{Result, bail};
use zarrplan_core::cube::CubeVariable;
use zarrplan_core::dataset::{Dataset, Format, SourceFile};
use zarrplan_core::read::Cells;
use zarrplan_core::{grid, manifest};

use super::plan::PLAN_AGAIN;
use crate::engine::Engine;
use crate::storage::{self, concurrently};

/// Refuses if any of `datasets` has changed. One that has gone cannot spoil finished work: each part checked what it read.
pub(super) fn check_all<'a>(engine: Engine<'_>, datasets: impl Iterator<Item = &'a Dataset>) -> Result<()> {
    let mut files = Vec::new();
    for dataset in datasets {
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
