//! A box of a source and its place in the output, and the copy from one to the other.

use std::collections::HashSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::copy::{self, Place};
use crate::grid::{self, Index, Region};

/// A box of a source, and its place in the output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    /// A position in [`CubeVariable::sources`](super::CubeVariable::sources).
    pub source: usize,
    /// One per axis of the output. A source axis that none of them names is read at index 0.
    pub axes: Vec<Span>,
}

/// A segment along one axis of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// Where it starts in the output.
    pub start: u64,
    /// Its length.
    pub len: u64,
    /// The source's axis that runs along it. With none, the source repeats.
    pub source_axis: Option<u8>,
    /// Where it starts on the source's axis.
    pub source_start: u64,
}

impl Span {
    /// The positions that it fills in the output.
    pub fn range(&self) -> Range<u64> {
        self.start..self.start + self.len
    }

    /// The part of it that fills `range`, which lies within its own.
    fn part(&self, range: &Range<u64>) -> Self {
        let source_start = self.source_start + (range.start - self.start);
        Self { start: range.start, len: range.end - range.start, source_start, ..*self }
    }

    /// The positions in the output that come from `held`, a box of the source. May be empty or backwards.
    #[inline]
    pub fn filled_by(&self, held: &[Range<u64>]) -> Range<u64> {
        let Some(axis) = self.source_axis else { return self.range() };
        let place = |at: u64| self.start + at.saturating_sub(self.source_start).min(self.len);
        place(held[usize::from(axis)].start)..place(held[usize::from(axis)].end)
    }
}

impl Segment {
    /// All of a source of this shape, at the output's origin.
    pub fn whole(source: usize, shape: &[u64]) -> Self {
        Self::in_place(source, &grid::whole(shape))
    }

    /// A box of a source that has the output's own coordinates.
    pub fn in_place(source: usize, region: &[Range<u64>]) -> Self {
        let span = |(range, axis): (&Range<u64>, u8)| Span {
            start: range.start,
            len: range.end - range.start,
            source_axis: Some(axis),
            source_start: range.start,
        };
        Self { source, axes: region.iter().zip(0..).map(span).collect() }
    }

    /// The box that it fills in the output.
    pub fn region(&self) -> Region {
        self.axes.iter().map(Span::range).collect()
    }

    /// The part of it that lies in `region`.
    pub fn within(&self, region: &[Range<u64>]) -> Option<Self> {
        let shared = grid::intersect(&self.region(), region)?;
        Some(Self {
            source: self.source,
            axes: self.axes.iter().zip(&shared).map(|(span, range)| span.part(range)).collect(),
        })
    }

    /// The parts of it that lie outside `hole`.
    pub fn without(&self, hole: &[Range<u64>]) -> Vec<Self> {
        let Some(hole) = grid::intersect(&self.region(), hole) else { return vec![self.clone()] };
        let (mut rest, mut parts) = (self.region(), Vec::new());
        for axis in 0..rest.len() {
            for side in [rest[axis].start..hole[axis].start, hole[axis].end..rest[axis].end] {
                let mut region = rest.clone();
                region[axis] = side;
                parts.extend(self.within(&region));
            }
            rest[axis] = hole[axis].clone();
        }
        parts
    }

    /// The box of a source of `rank` axes that fills this segment's part of `region`.
    pub fn source_region(&self, rank: usize, region: &[Range<u64>]) -> Option<Region> {
        let mut source: Region = (0..rank).map(|_| 0..1).collect();
        for (span, wanted) in self.axes.iter().zip(region) {
            let shared =
                Some(span.start.max(wanted.start)..span.range().end.min(wanted.end)).filter(|it| !it.is_empty())?;
            if let Some(axis) = span.source_axis {
                let part = span.part(&shared);
                source[usize::from(axis)] = part.source_start..part.source_start + part.len;
            }
        }
        Some(source)
    }

    /// Copies what this segment takes from `data`, the source's box `held`, into `out`, the output's box `wanted`.
    /// Both are in C order, with elements of `size` bytes. Returns how many elements that was.
    pub fn copy(&self, size: usize, held: &[Range<u64>], data: &[u8], wanted: &[Range<u64>], out: &mut [u8]) -> u64 {
        let (held_strides, to_strides) = (grid::strides(&grid::extent(held)), grid::strides(&grid::extent(wanted)));
        let (mut extent, mut from_strides) = (Index::new(), Index::new());
        let (mut from, mut to) = (0, 0);
        for ((span, wanted), to_stride) in self.axes.iter().zip(wanted).zip(&to_strides) {
            let filled = span.filled_by(held);
            let (start, end) = (filled.start.max(wanted.start), filled.end.min(wanted.end));
            if start >= end {
                return 0;
            }
            let axis = span.source_axis.map(usize::from);
            from += axis
                .map_or(0, |axis| (span.source_start + (start - span.start) - held[axis].start) * held_strides[axis]);
            to += (start - wanted.start) * to_stride;
            from_strides.push(axis.map_or(0, |axis| held_strides[axis]));
            extent.push(end - start);
        }
        let (from, to) = (Place { start: from, strides: &from_strides }, Place { start: to, strides: &to_strides });
        copy::copy_box(&extent, size, data, from, out, to);
        extent.iter().product()
    }

    /// The axis on which these segments start at the most places: the one to sort them by.
    pub fn widest_axis(segments: &[Self]) -> usize {
        let starts = |axis: &usize| segments.iter().map(|it| it.axes[*axis].start).collect::<HashSet<_>>().len();
        (0..segments.first().map_or(0, |it| it.axes.len())).rev().max_by_key(starts).unwrap_or(0)
    }
}
