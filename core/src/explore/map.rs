//! A variable's chunk grid seen along two axes, in a bounded number of cells.
//!
//! A cell stands for a box of chunks: several along an axis that is too long to draw, and all along any axis that is
//! neither drawn nor fixed. It counts the chunks that are stored, so one hole among a million still shows.

use serde::{Deserialize, Serialize};

use super::known_len;
use crate::dataset::ChunkRef;
use crate::grid::{self, Region};

const MAX_COLUMNS: u64 = 192;
const MAX_ROWS: u64 = 96;

/// Which way to look at a grid.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapView {
    /// The axis that runs left to right.
    pub across: Option<usize>,
    /// The axis that runs top to bottom.
    pub down: Option<usize>,
    /// For each other axis, the one chunk index to show, or `None` for all.
    pub fixed: Vec<Option<u64>>,
}

impl MapView {
    /// Along the two axes with the most chunks, the later one across.
    pub fn best(counts: &[u64]) -> Self {
        let mut axes: Vec<usize> = (0..counts.len()).collect();
        axes.sort_by_key(|&axis| counts[axis]);
        let (most, next) = (axes.pop(), axes.pop().filter(|&axis| counts[axis] > 1));
        let (down, across) = if next > most { (most, next) } else { (next, most) };
        Self { across, down, fixed: vec![None; counts.len()] }
    }
}

/// The cells of a [`MapView`], row by row.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkMap {
    /// Cells in a row.
    pub columns: usize,
    /// Chunks to a cell, across and down.
    pub step: [u64; 2],
    /// The cells.
    pub cells: Vec<Cell>,
}

/// A box of chunks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cell {
    /// How many are stored.
    pub stored: u64,
    /// How many are not.
    pub missing: u64,
    /// The mean size of those whose size is known.
    pub mean_bytes: Option<u64>,
    /// The file of the first stored one.
    pub file: u32,
    /// The number of the first stored one, or else of the first.
    pub chunk: u64,
}

impl ChunkMap {
    /// Counts the chunks of a grid of `counts` into cells. A grid with no chunks has no cells.
    pub fn new(refs: &[ChunkRef], counts: &[u64], view: &MapView) -> Self {
        if counts.contains(&0) {
            return Self::default();
        }
        let across = view.across.filter(|&axis| axis < counts.len());
        let down = view.down.filter(|&axis| axis < counts.len() && Some(axis) != across);
        let drawn = [(across, MAX_COLUMNS), (down, MAX_ROWS)];
        let step = drawn.map(|(axis, most)| axis.map_or(1, |axis| counts[axis].div_ceil(most)));
        let cells_along = |side: usize| drawn[side].0.map_or(1, |axis| counts[axis].div_ceil(step[side]));
        let (columns, rows) = (cells_along(0), cells_along(1));

        let mut shown: Region = grid::whole(counts);
        let mut fixed = Vec::new();
        for (axis, at) in view.fixed.iter().enumerate().take(counts.len()) {
            if let Some(at) = at.filter(|_| ![across, down].contains(&Some(axis))) {
                let at = at.min(counts[axis] - 1);
                shown[axis] = at..at + 1;
                fixed.push((axis, at));
            }
        }
        let empty_cell = |place: u64| {
            let mut region = shown.clone();
            for (side, at) in [place % columns, place / columns].into_iter().enumerate() {
                if let Some(axis) = drawn[side].0 {
                    region[axis] = at * step[side]..(at + 1).saturating_mul(step[side]).min(counts[axis]);
                }
            }
            let first: Vec<u64> = region.iter().map(|range| range.start).collect();
            Cell {
                missing: grid::volume(&grid::extent(&region)),
                chunk: grid::ravel(&first, counts),
                ..Cell::default()
            }
        };
        let mut cells: Vec<Cell> = (0..columns * rows).map(empty_cell).collect();

        let strides = grid::strides(counts);
        let mut sized = vec![(0u128, 0u128); cells.len()];
        for chunk in refs {
            let index = |axis: usize| chunk.number / strides[axis] % counts[axis];
            if fixed.iter().all(|&(axis, at)| index(axis) == at) {
                let [column, row] = [0, 1].map(|side| drawn[side].0.map_or(0, |axis| index(axis) / step[side]));
                let place = (row * columns + column) as usize;
                let cell = &mut cells[place];
                if cell.stored == 0 {
                    (cell.chunk, cell.file) = (chunk.number, chunk.file);
                }
                (cell.stored, cell.missing) = (cell.stored + 1, cell.missing.saturating_sub(1));
                if let Some(len) = known_len(chunk) {
                    sized[place] = (sized[place].0 + u128::from(len), sized[place].1 + 1);
                }
            }
        }
        for (cell, (bytes, count)) in cells.iter_mut().zip(sized) {
            cell.mean_bytes = bytes.checked_div(count).map(|mean| mean as u64);
        }
        Self { columns: columns as usize, step, cells }
    }

    /// The column and row of the cell that the chunk at `index` falls in, seen as in `view`.
    pub fn cell_of(&self, index: &[u64], view: &MapView) -> [u64; 2] {
        let along = |axis: Option<usize>, step| axis.and_then(|axis| index.get(axis)?.checked_div(step)).unwrap_or(0);
        [along(view.across, self.step[0]), along(view.down, self.step[1])]
    }
}
