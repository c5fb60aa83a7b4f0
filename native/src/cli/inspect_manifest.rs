//! The parts of `zarrplan inspect` that concern manifests, and `--check`.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use zarrplan_core::dataset::{Dataset, SourceFile};
use zarrplan_core::inspect::{self, Finding, Inspection, References, Severity};
use zarrplan_core::manifest::{self, Kind, Manifest, Row, Target};
use zarrplan_core::read::ReadError;
use zarrplan_core::size::{ByteSize, grouped};

use super::inspect_text::printable;
use super::plan_text::{counted, table};
use crate::inputs::{self, Reader, manifests};
use crate::resources::Resources;
use crate::storage::{Storage, concurrently};

const FILES_SHOWN: usize = 5;

/// The inputs as one manifest, if they are manifests.
pub fn open(locations: &[String], storage: &Storage) -> Result<Option<Manifest>> {
    let (mut found, mut other) = (Vec::new(), None);
    for location in locations {
        // An input that cannot be reached is left for the scan to report.
        let is_candidate = !inputs::has_data_ending(location) && storage.find(location).is_ok();
        match is_candidate.then(|| manifests::open(location, storage)).transpose()?.flatten() {
            Some(opened) => found.extend(opened.manifests),
            None => other = Some(location),
        }
    }
    let Some(first) = found.first().map(|manifest| manifest.name.clone()) else { return Ok(None) };
    // Joining them with files would mean reading what they point to.
    ensure!(
        other.is_none(),
        "{first} is a manifest and {} is not; inspect them apart, or try joining them with `zarrplan manifest --dry-run`",
        other.map_or("", String::as_str)
    );
    Ok(Some(Manifest::side_by_side(&locations[0], found)))
}

/// Describes a manifest. Only with `check` is anything opened that it points to.
pub fn describe(
    manifest: Manifest,
    inputs: usize,
    check: bool,
    storage: &Storage,
    resources: &Resources,
) -> Result<Inspection> {
    if !check {
        return Ok(inspect::inspect_manifest(manifest, inputs).0);
    }
    let requests = manifest.files.iter().map(|file| resources.requests_for(&file.location)).max().unwrap_or(1);
    let now = concurrently(&manifest.files, requests, |file| io::Result::Ok(storage.stat(&file.location)))?;
    let sources = manifest.check_sources(&now);
    let (mut inspection, mut dataset) = inspect::inspect_manifest(manifest, inputs);
    // With more than one file listed, an error names the chunk's own.
    dataset.files.push(SourceFile::default());
    // A source that is missing or short has been named already.
    let is_news = |error: &ReadError| sources.is_empty() || !matches!(error, ReadError::Io { .. });
    let undecodable = check_sample(&[dataset], &Reader::new(storage, requests), &is_news)?;
    inspection.findings.extend(sources.into_iter().map(Finding::from).chain(undecodable));
    inspection.findings.sort_by_key(|finding| finding.severity);
    Ok(inspection)
}

/// Decodes a sample of every variable's chunks. The errors that pass `report` become findings.
pub fn check_sample(
    datasets: &[Dataset],
    reader: &Reader,
    report: &dyn Fn(&ReadError) -> bool,
) -> Result<Vec<Finding>> {
    let sample = inspect::sample(datasets);
    let failures = sample.iter().zip(reader.try_cells(&sample)?).filter_map(|(((_, variable), _), result)| {
        let error = result.err().filter(report)?;
        Some(manifest::Finding::new(Kind::UndecodableChunk, Some(&variable.path), 1, &error.to_string()).into())
    });
    Ok(failures.collect())
}

/// Fails if a check found a fault.
pub fn verdict(inspection: &Inspection) -> Result<()> {
    let faults = inspection.findings.iter().filter(|finding| finding.severity == Severity::Fault).count();
    ensure!(faults == 0, "the check found {}", counted(faults as u64, "fault"));
    Ok(())
}

/// Says where the chunks with these keys live.
pub fn write_chunks(out: &mut impl Write, manifest: &Manifest, keys: &[String], as_json: bool) -> Result<()> {
    let rows = keys.iter().map(|key| manifest.locate(key)).collect::<Result<Vec<_>, _>>()?;
    if as_json {
        writeln!(out, "{:#}", json!({"chunks": rows.iter().map(chunk_json).collect::<Vec<_>>()}))?;
        return Ok(());
    }
    Ok(rows.iter().try_for_each(|row| writeln!(out, "{}", printable(&row.to_string())))?)
}

fn chunk_json(row: &Row) -> Value {
    let (stored, file, offset, length) = match row.target {
        Target::Range { file, offset, len } => ("range", Some(file), Some(offset), Some(len)),
        Target::File(file) => ("file", Some(file), None, None),
        Target::Inline(bytes) => ("inline", None, None, Some(bytes.len() as u64)),
        Target::Absent => ("absent", None, None, None),
    };
    json!({"key": row.key(), "stored": stored, "url": file.map(|it| &it.location), "offset": offset, "length": length})
}

/// The references and the first few files.
pub fn write_references(out: &mut impl Write, all: &References) -> io::Result<()> {
    let (outside, files) = (all.references - all.inlined, counted(all.files.len() as u64, "file"));
    writeln!(
        out,
        "\n{}: {} into {files}, {} inlined",
        all.form,
        counted(outside, "reference"),
        counted(all.inlined, "chunk")
    )?;
    let row = |file: &inspect::FileUse| {
        vec![counted(file.references, "chunk"), ByteSize(file.bytes).to_string(), printable(&file.location)]
    };
    table(out, &all.files.iter().take(FILES_SHOWN).map(row).collect::<Vec<_>>(), 2)?;
    match all.files.len().saturating_sub(FILES_SHOWN) {
        0 => Ok(()),
        more => writeln!(out, "  and {} more; --json lists them all", grouped(more as u64)),
    }
}
