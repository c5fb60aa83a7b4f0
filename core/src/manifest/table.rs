//! A manifest as numbered rows: its arrays in order, and each array's references in C order.

use std::fmt;

use super::{Array, Manifest};
use crate::dataset::{ChunkRef, SourceFile};
use crate::grid;

/// One chunk and where it lives.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// Its array.
    pub array: &'a Array,
    /// Its C-order number in the array's grid.
    pub number: u64,
    /// Its bytes.
    pub target: Target<'a>,
}

/// Where a chunk's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// In part of a file.
    #[expect(missing_docs)]
    Range { file: &'a SourceFile, offset: u64, len: u64 },
    /// They are all of a file.
    File(&'a SourceFile),
    /// In the manifest.
    Inline(&'a [u8]),
    /// Nowhere: the chunk reads as fill. Only a look-up gives this.
    Absent,
}

impl Row<'_> {
    /// Its place in the grid.
    pub fn index(&self) -> grid::Index {
        grid::unravel(self.number, self.array.zarr.object_counts())
    }

    /// Its key, such as `t2m/3.0.0`.
    pub fn key(&self) -> String {
        self.array.zarr.object_key(&self.index())
    }
}

impl fmt::Display for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.key())?;
        match self.target {
            Target::Range { file, offset, len } => write!(f, "{len} bytes at offset {offset} in {}", file.location),
            Target::File(file) => write!(f, "all of {}", file.location),
            Target::Inline(bytes) => write!(f, "{} bytes inlined in the manifest", bytes.len()),
            Target::Absent => f.write_str("it has no reference, and reads as fill"),
        }
    }
}

/// Why a key names no chunk.
#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    /// No array has such a path.
    #[error("`{0}` does not start with the name of a variable; give a key such as `temperature/3.0.0`")]
    NoArray(String),
    /// The array has no such chunk.
    #[error("`{key}` is not a chunk of `{array}`, which has a grid of {counts:?} chunks, counted from 0")]
    #[expect(missing_docs)]
    OffGrid { key: String, array: String, counts: Vec<u64> },
}

impl Manifest {
    pub(super) fn row_of<'a>(&'a self, array: &'a Array, chunk: &ChunkRef) -> Row<'a> {
        let file = || &self.files[chunk.file as usize];
        let target = match array.embedded(chunk) {
            Some(bytes) => Target::Inline(bytes),
            None if chunk.len == ChunkRef::WHOLE_FILE => Target::File(file()),
            None => Target::Range { file: file(), offset: chunk.offset, len: chunk.len },
        };
        Row { array, number: chunk.number, target }
    }

    /// The rows from number `first` on. Getting there does not walk the rows before it.
    pub fn rows(&self, first: u64) -> impl Iterator<Item = Row<'_>> {
        let mut skip = first;
        self.arrays.iter().flat_map(move |array| {
            let skipped = skip.min(array.chunks.refs.len() as u64);
            skip -= skipped;
            array.chunks.refs[skipped as usize..].iter().map(move |chunk| self.row_of(array, chunk))
        })
    }

    /// The chunk of `array` with this C-order number.
    pub fn chunk<'a>(&'a self, array: &'a Array, number: u64) -> Row<'a> {
        array.chunks.get(number).map_or(Row { array, number, target: Target::Absent }, |it| self.row_of(array, it))
    }

    /// The chunk that `key` names. Any array's chunks may be spelled `v/1.2`, `v/1/2`, `v/c/1/2` or `v/1,2`.
    pub fn locate(&self, key: &str) -> Result<Row<'_>, LookupError> {
        let rest = |path: &str| key.strip_prefix(path).filter(|it| it.is_empty() || it.starts_with('/'));
        let owned = self.arrays.iter().find_map(|array| Some((array, rest(array.path())?)));
        let bare = || self.arrays.first().filter(|array| array.zarr.prefix.is_empty()).map(|array| (array, key));
        let (array, rest) = owned.or_else(bare).ok_or_else(|| LookupError::NoArray(key.to_owned()))?;
        let counts = array.zarr.object_counts();
        let parts = rest.split(['/', '.', ',']).filter(|part| !matches!(*part, "" | "c"));
        match parts.map(|part| part.trim().parse()).collect::<Result<Vec<u64>, _>>().as_deref() {
            Ok([0]) if counts.is_empty() => Ok(self.chunk(array, 0)),
            Ok(index) if index.len() == counts.len() && index.iter().zip(counts).all(|(at, count)| at < count) => {
                Ok(self.chunk(array, grid::ravel(index, counts)))
            }
            _ => Err(LookupError::OffGrid { key: key.to_owned(), array: array.path().into(), counts: counts.into() }),
        }
    }

    /// The numbers of the rows whose key or file has `text` in it.
    pub fn search(&self, text: &str) -> Vec<u32> {
        let in_file: Vec<bool> = self.files.iter().map(|file| file.location.contains(text)).collect();
        // Keys need only be spelled out if the text could reach into their index.
        let reaches_index = text.ends_with(|last: char| last.is_ascii_digit() || "./c".contains(last));
        let (mut found, mut rows, mut key) = (Vec::new(), 0.., String::new());
        for array in &self.arrays {
            let stem = if array.zarr.prefix.is_empty() { String::new() } else { format!("{}/", array.zarr.prefix) };
            let in_stem = stem.contains(text);
            let mut in_key = |number| {
                key.clone_from(&stem);
                array.zarr.keys.push_key(&grid::unravel(number, array.zarr.object_counts()), &mut key);
                key.contains(text)
            };
            for (chunk, row) in array.chunks.refs.iter().zip(&mut rows) {
                if in_stem || in_file.get(chunk.file as usize) == Some(&true) || reaches_index && in_key(chunk.number) {
                    found.push(row);
                }
            }
        }
        found
    }

    /// The references of each file, in the order of their offsets. It costs 8 bytes a reference.
    pub fn by_file(&self) -> ByFile<'_> {
        let outside = || {
            let arrays = self.arrays.iter().zip(0..);
            let all =
                arrays.flat_map(|(it, array)| it.chunks.refs.iter().zip(0..).map(move |(it, at)| (it, (array, at))));
            all.filter(|(chunk, _)| chunk.file != ChunkRef::EMBEDDED)
        };
        let mut ends = vec![0; self.files.len()];
        outside().for_each(|(chunk, _)| ends[chunk.file as usize] += 1);
        let total = ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let mut places = vec![(0, 0); total];
        outside().for_each(|(chunk, place)| {
            places[ends[chunk.file as usize]] = place;
            ends[chunk.file as usize] += 1;
        });
        ends.iter().fold(0, |start, &end| {
            places[start..end].sort_by_key(|&place| self.at(place).1.offset);
            end
        });
        ByFile { manifest: self, ends, places }
    }

    fn at(&self, (array, at): (u32, u32)) -> (&Array, &ChunkRef) {
        let array = &self.arrays[array as usize];
        (array, &array.chunks.refs[at as usize])
    }
}

/// A manifest's references, sorted by file and offset.
pub struct ByFile<'a> {
    manifest: &'a Manifest,
    /// Where each file's run of `places` ends.
    ends: Vec<usize>,
    /// The positions of an array and of a reference in it.
    places: Vec<(u32, u32)>,
}

impl<'a> ByFile<'a> {
    /// The references into the file at this position of [`Manifest::files`].
    pub fn file(&self, file: usize) -> impl ExactSizeIterator<Item = (&'a Array, &'a ChunkRef)> {
        let start = file.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.places[start..self.ends[file]].iter().map(|&place| self.manifest.at(place))
    }
}
