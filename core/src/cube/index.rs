//! Finds the segments that touch a box without looking at them all.

use std::ops::Range;

use super::Segment;

/// Segments sorted along the axis that tells them apart best.
#[derive(Clone, Debug, Default)]
pub struct SegmentIndex {
    axis: usize,
    /// Positions in the list of segments, by where they start on the axis, each with the furthest end so far.
    sorted: Vec<(u32, u64)>,
}

impl SegmentIndex {
    /// Indexes `segments`.
    pub fn new(segments: &[Segment]) -> Self {
        let axis = Segment::widest_axis(segments);
        let mut sorted: Vec<(u32, u64)> = (0..segments.len() as u32).map(|at| (at, 0)).collect();
        let range = |at: u32| segments[at as usize].axes.get(axis).map_or(0..1, |span| span.range());
        sorted.sort_by_key(|entry| range(entry.0).start);
        let mut furthest = 0;
        for entry in &mut sorted {
            furthest = range(entry.0).end.max(furthest);
            entry.1 = furthest;
        }
        Self { axis, sorted }
    }

    /// Those of `segments`, the list that it was made from, that may touch `region`.
    pub fn near<'a>(
        &'a self,
        segments: &'a [Segment],
        region: &[Range<u64>],
    ) -> impl Iterator<Item = &'a Segment> + use<'a> {
        let (wanted, axis) = (region.get(self.axis).cloned().unwrap_or(0..1), self.axis);
        let first = self.sorted.partition_point(|entry| entry.1 <= wanted.start);
        let later = self.sorted[first..].iter().map(|entry| &segments[entry.0 as usize]);
        later.take_while(move |segment| segment.axes.get(axis).is_none_or(|span| span.start < wanted.end))
    }
}
