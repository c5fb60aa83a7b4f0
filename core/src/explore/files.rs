//! Which variable each part of a file belongs to.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::known_len;
use crate::dataset::{ChunkRef, SourceFile};
use crate::manifest::Manifest;

/// A file is drawn in this many equal slices.
pub const SLICES: usize = 240;

/// One file's byte layout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileLayout {
    /// Its path or URL.
    pub location: String,
    /// Its recorded length, if there is one.
    pub size: Option<u64>,
    /// What the slices span: the recorded length, or as far as references reach.
    pub extent: u64,
    /// How many references point into it.
    pub references: u64,
    /// The bytes that they name.
    pub bytes: u64,
    /// Runs of slices, each with the variable that has the most bytes in them. Slices in no run are not referenced.
    pub runs: Vec<(Range<usize>, usize)>,
}

/// The layouts of the files at these positions.
pub fn file_layouts(manifest: &Manifest, files: Range<usize>) -> Vec<FileLayout> {
    let blank = |file: &SourceFile| FileLayout {
        location: file.location.clone(),
        size: file.size,
        extent: file.size.unwrap_or(1).max(1),
        references: 0,
        bytes: 0,
        runs: Vec::new(),
    };
    let mut layouts: Vec<FileLayout> = manifest.files.iter().skip(files.start).take(files.len()).map(blank).collect();
    let shown = layouts.len();
    let refs_of = |array: usize| {
        let refs = manifest.arrays[array].chunks.refs.iter();
        let place = |chunk: &ChunkRef| (chunk.file as usize).checked_sub(files.start).filter(|&at| at < shown);
        refs.filter_map(move |chunk| Some((place(chunk)?, chunk)))
    };
    for (at, chunk) in (0..manifest.arrays.len()).flat_map(refs_of) {
        let layout = &mut layouts[at];
        let len = known_len(chunk).or(layout.size).unwrap_or(0);
        layout.references += 1;
        layout.bytes = layout.bytes.saturating_add(len);
        layout.extent = layout.extent.max(chunk.offset.saturating_add(len));
    }

    // For each slice of each file, the greatest share that a variable has of it, and that variable.
    let mut owners = vec![[(0.0, None); SLICES]; shown];
    for variable in 0..manifest.arrays.len() {
        let mut shares = vec![Vec::new(); shown];
        for (at, chunk) in refs_of(variable) {
            let extent = layouts[at].extent;
            let slice_at = |offset: u64| offset as f64 / extent as f64 * SLICES as f64;
            let (start, end) = (slice_at(chunk.offset), slice_at(chunk.offset.saturating_add(chunk.len).min(extent)));
            shares[at].resize(SLICES, 0.0);
            for (slice, share) in shares[at].iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize) {
                *share += end.min(slice as f64 + 1.0) - start.max(slice as f64);
            }
        }
        for (owner, &share) in owners.iter_mut().zip(&shares).flat_map(|(owners, shares)| owners.iter_mut().zip(shares))
        {
            if share > owner.0 {
                *owner = (share, Some(variable));
            }
        }
    }
    for (layout, owners) in layouts.iter_mut().zip(owners) {
        let mut start = 0;
        for run in owners.chunk_by(|a, b| a.1 == b.1) {
            layout.runs.extend(run[0].1.map(|variable| (start..start + run.len(), variable)));
            start += run.len();
        }
    }
    layouts
}
