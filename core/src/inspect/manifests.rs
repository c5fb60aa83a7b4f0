//! Describes a manifest from the manifest alone.

use std::sync::Arc;

use serde::Serialize;

use super::{Finding, Inspection, Kind, Summary};
use crate::dataset::{ChunkRef, Dataset, Storage};
use crate::filter::Decoder;
use crate::manifest::{self, Manifest};
use crate::read::Cells;
use crate::scan::wants_values;
use crate::size::MIB;
use crate::zarr::metadata;

/// Inlined coordinates are decoded, to show their ranges, up to this many bytes in all.
const SHOWN_BYTES: u64 = 64 * MIB;

/// What only a manifest has.
#[derive(Clone, Debug, Serialize)]
pub struct References {
    /// How it is stored.
    pub form: &'static str,
    /// Chunks that it lists, inlined ones included.
    pub references: u64,
    /// Chunks that it holds itself.
    pub inlined: u64,
    /// The files that it points to.
    pub files: Vec<FileUse>,
}

/// How much of a manifest lies in one file.
#[derive(Clone, Debug, Serialize)]
pub struct FileUse {
    /// Its path or URL.
    pub location: String,
    /// The references into it.
    pub references: u64,
    /// The bytes that they cover, not counting references to the whole file.
    pub bytes: u64,
    /// Its size when the manifest was made, if that was recorded.
    pub size: Option<u64>,
}

impl From<manifest::Finding> for Finding {
    fn from(finding: manifest::Finding) -> Self {
        Self::new(Kind::Manifest(finding.kind), finding.variable.as_deref(), finding.message)
    }
}

/// Describes `manifest`, which stands for this many inputs, and gives back its dataset.
pub fn inspect_manifest(manifest: Manifest, inputs: usize) -> (Inspection, Dataset) {
    let findings = manifest.findings().into_iter().map(Finding::from).collect();
    let references = references(&manifest);
    let counted =
        |array: &manifest::Array| (array.zarr.layout.clone(), array.chunks.refs.len() as u64, array.chunk_count());
    let grids: Vec<_> = manifest.arrays.iter().map(counted).collect();
    let mut dataset = manifest.into_outline();
    load_inlined(&mut dataset);
    let variables = dataset.variables.iter().zip(grids).map(|(variable, (layout, chunks_written, chunks_total))| {
        // The grid is known also where the type is one that cannot be read.
        let summary = Summary::new(&[(&dataset, variable)], None, layout.shards);
        (variable.path.to_string(), Summary { chunks: Some(layout.chunks), chunks_written, chunks_total, ..summary })
    });
    let inspection = Inspection {
        inputs,
        formats: vec![super::format_name(dataset.format)],
        joined: Vec::new(),
        groups: dataset.groups.iter().map(|group| (group.path.clone(), metadata::attributes(&group.attrs))).collect(),
        variables: variables.collect(),
        manifest: Some(references),
        findings,
    };
    (inspection, dataset)
}

fn references(manifest: &Manifest) -> References {
    let unused = |file: &crate::dataset::SourceFile| FileUse {
        location: file.location.clone(),
        references: 0,
        bytes: 0,
        size: file.size,
    };
    let mut files: Vec<FileUse> = manifest.files.iter().map(unused).collect();
    for chunk in manifest.arrays.iter().flat_map(|array| &array.chunks.refs) {
        if let Some(file) = files.get_mut(chunk.file as usize) {
            file.references += 1;
            file.bytes = file.bytes.saturating_add(if chunk.len == ChunkRef::WHOLE_FILE { 0 } else { chunk.len });
        }
    }
    References { form: manifest.form.name(), references: manifest.references(), inlined: manifest.inlined(), files }
}

fn load_inlined(dataset: &mut Dataset) {
    let (mut decoder, mut room) = (Decoder::default(), SHOWN_BYTES);
    for (at, wanted) in wants_values(&dataset.variables).into_iter().enumerate() {
        let variable = &dataset.variables[at];
        let Storage::Chunked(chunks) = &variable.storage else { continue };
        let cells = Cells::new(dataset, variable);
        let bytes = variable.bytes().saturating_add(cells.bytes());
        let is_inlined = || !chunks.refs.is_empty() && chunks.refs.iter().all(|it| it.file == ChunkRef::EMBEDDED);
        if wanted && variable.dtype.is_numeric() && bytes <= room && is_inlined() {
            room -= bytes;
            let values = cells.values(&mut |cell, out| cells.decode(cell, &[], &mut decoder, out));
            dataset.variables[at].values = values.ok().map(Arc::new);
        }
    }
}
