//! Turns a manifest into a dataset. The references move; they are not copied.

use std::sync::Arc;

use super::{Array, Kind, Manifest, ManifestError, Problem};
use crate::dataset::{ChunkRef, Dataset, Format, SourceFile, Storage, Values};
use crate::filter::Decoder;
use crate::read::Stored;
use crate::source::Open;

impl Manifest {
    /// The dataset to convert or to join, with its strings read through `files`.
    ///
    /// A manifest with metadata or references that cannot be understood is refused: their data would be lost.
    pub fn into_dataset(self, files: &dyn Open, decoder: &mut Decoder) -> Result<Dataset, ManifestError> {
        use Kind::*;
        let name = self.name.clone();
        let refuse = |message| ManifestError::new(&name, Problem::Invalid(message));
        let mut findings = self.findings();
        let fatal = |kind| matches!(kind, InvalidMetadata | InvalidReference | MissingRecord | NullUrl | WrongLength);
        if let Some(finding) = findings.extract_if(.., |finding| fatal(finding.kind)).next() {
            return Err(refuse(finding.message));
        }
        let strings = self.arrays.iter().map(|array| array.strings(&self.files, files, decoder));
        let strings = strings.collect::<Result<Vec<_>, _>>().map_err(refuse)?;
        let mut dataset = self.into_outline();
        for (variable, values) in dataset.variables.iter_mut().zip(strings).filter(|(_, values)| values.is_some()) {
            (variable.storage, variable.values) = (Storage::Inline, values.map(Arc::new));
        }
        for variable in &mut dataset.variables {
            let unknown = variable.encoding.filters.iter().find_map(|filter| match filter {
                crate::filter::Filter::Unknown(name) => Some(name),
                _ => None,
            });
            if let Some(name) = unknown {
                variable.storage = Storage::Unsupported(format!("uses the codec `{name}`, which cannot be decoded"));
            }
        }
        let worth_a_note = |finding: &super::Finding| finding.kind.is_fault();
        dataset.notes = findings.into_iter().filter(worth_a_note).map(|finding| finding.message).collect();
        Ok(dataset)
    }

    /// The dataset as far as the manifest alone describes it. No values are loaded, not even strings.
    pub fn into_outline(self) -> Dataset {
        let variable = |Array { zarr, chunks }| {
            let mut variable = zarr.variable;
            if zarr.shard_index.is_some() {
                variable.storage = Storage::Unsupported("has shards, which are not read through a manifest".into());
            } else if let Storage::Chunked(stored) = &mut variable.storage {
                *stored = chunks;
            }
            variable
        };
        Dataset {
            name: self.name,
            format: Format::Manifest,
            files: self.files,
            root: String::new(),
            groups: self.groups,
            variables: self.arrays.into_iter().map(variable).collect(),
            notes: Vec::new(),
        }
    }
}

impl Array {
    /// Its values, if it holds strings that can be decoded.
    fn strings(&self, known: &[SourceFile], files: &dyn Open, decoder: &mut Decoder) -> Result<Option<Values>, String> {
        let zarr = &self.zarr;
        let readable = matches!(zarr.variable.storage, Storage::Chunked(_)) && zarr.shard_index.is_none();
        if zarr.text.is_none() || zarr.unknown_codec().is_some() || !readable {
            return Ok(None);
        }
        let fetch = |chunk: &ChunkRef| {
            let mut bytes = self.embedded(chunk).unwrap_or_default().to_vec();
            if let Some(file) = known.get(chunk.file as usize) {
                let range = Stored { file: chunk.file, offset: chunk.offset, len: chunk.len, count: 1, stride: 0 };
                let fetched = files.open(&file.location).and_then(|source| range.fetch(&*source, &mut bytes, 0));
                fetched.map_err(|cause| format!("`{}` cannot be read from {}: {cause}", self.path(), file.location))?;
            }
            Ok((chunk.number, bytes))
        };
        let chunks = self.chunks.refs.iter().map(fetch).collect::<Result<Vec<_>, String>>()?;
        zarr.strings(chunks, decoder).map(Some).map_err(|cause| cause.0)
    }
}
