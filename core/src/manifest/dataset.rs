//! Turns a manifest into a dataset. The references move; they are not copied.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Array, Kind, Manifest, ManifestError, Problem};
use crate::dataset::{ChunkRef, Dataset, Format, SourceFile, Storage, Values};
use crate::filter::Decoder;
use crate::read::Stored;
use crate::source::Open;

impl Manifest {
    /// The dataset to convert or to join, with its strings read through `files`.
    ///
    /// Where data would be lost, the variable is marked as unsupported, or the whole manifest is refused.
    pub fn into_dataset(self, files: &dyn Open, decoder: &mut Decoder) -> Result<Dataset, ManifestError> {
        let name = self.name.clone();
        let refuse = |message| ManifestError::new(&name, Problem::Invalid(message));
        let findings = self.findings();
        let incomplete: HashSet<_> =
            findings.iter().filter(|it| it.kind == Kind::MissingChunks).map(|it| &it.variable).collect();
        let (mut unusable, mut notes) = (HashMap::new(), Vec::new());
        for finding in &findings {
            match finding.kind {
                Kind::InvalidMetadata | Kind::InvalidReference | Kind::NullUrl => {
                    return Err(refuse(finding.message.clone()));
                }
                // Keys past the edge of a full grid are left over from a longer array.
                Kind::OffGrid if !incomplete.contains(&finding.variable) => notes.push(finding.message.clone()),
                Kind::OffGrid | Kind::WrongLength | Kind::MissingRecord | Kind::UnknownCodec => {
                    let path = finding.variable.as_deref().or(self.arrays.first().map(Array::path)).unwrap_or_default();
                    let reason = finding.message.strip_prefix(&format!("`{path}` has ")).unwrap_or(&finding.message);
                    unusable.insert(path.to_owned(), format!("has {reason}"));
                }
                kind if kind.is_fault() || kind == Kind::StrayKey => notes.push(finding.message.clone()),
                _ => {}
            }
        }
        let strings = self.arrays.iter().map(|array| array.strings(&self.files, files, decoder));
        let strings: Vec<_> = strings.collect();
        let mut dataset = Dataset { notes, ..self.into_outline() };
        for (variable, strings) in dataset.variables.iter_mut().zip(strings) {
            match unusable.remove(&*variable.path).map_or(strings, Err) {
                Ok(Some(values)) => (variable.storage, variable.values) = (Storage::Inline, Some(Arc::new(values))),
                Ok(None) => {}
                Err(reason) => variable.storage = Storage::Unsupported(reason),
            }
        }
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
    /// Its values, if it holds strings that can be decoded. An error ends the sentence "the variable ...".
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
                fetched.map_err(|cause| format!("cannot be read from {}: {cause}", file.location))?;
            }
            Ok((chunk.number, bytes))
        };
        // One chunk at a time, as any number of references may point to the same large range.
        let mut failure: Option<String> = None;
        let chunks = self.chunks.refs.iter().map_while(|chunk| fetch(chunk).map_err(|it| failure = Some(it)).ok());
        let strings = zarr.strings(chunks, decoder).map(Some).map_err(|cause| format!("cannot be read: {cause}"));
        failure.map_or(strings, Err)
    }
}
