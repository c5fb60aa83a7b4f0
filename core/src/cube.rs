//! Datasets joined by their coordinates: what the output will hold, and where each part of it comes from.

use std::sync::Arc;

use crate::dataset::{Attributes, DataType, Dataset, Group, Number, Values, Variable, split_path};
use crate::grid::{self, Region};
use crate::recode::Recode;

/// The joined inputs.
#[derive(Clone, Debug)]
pub struct Cube {
    /// The inputs, as given.
    pub datasets: Vec<Dataset>,
    /// Every group of the output, parents first.
    pub groups: Vec<Group>,
    /// Every array of the output.
    pub variables: Vec<CubeVariable>,
    /// The dimensions along which inputs were joined.
    pub joined: Vec<String>,
    /// What the user should know: gaps, variables that gained a dimension, changed types.
    pub notes: Vec<String>,
}

impl Cube {
    /// The array at `path`.
    pub fn variable(&self, path: &str) -> Option<&CubeVariable> {
        self.variables.iter().find(|variable| variable.path == path)
    }

    /// The input and the variable in it that `source` stands for.
    pub fn stored<'a>(&'a self, source: &'a Source) -> (&'a Dataset, &'a Variable) {
        let dataset = &self.datasets[source.dataset];
        (dataset, source.computed.as_deref().unwrap_or(&dataset.variables[source.variable]))
    }
}

/// One array of the output.
#[derive(Clone, Debug)]
pub struct CubeVariable {
    /// The group's path and the array's name, joined by `/`.
    pub path: String,
    /// A name per axis.
    pub dims: Vec<String>,
    /// A length per axis.
    pub shape: Vec<u64>,
    /// The type as written.
    pub dtype: DataType,
    /// The attributes as written. A numeric `_FillValue` among them is one that `dtype` holds.
    pub attrs: Attributes,
    /// What cells outside every segment hold: `_FillValue` if there is one.
    pub fill: Number,
    /// The stored variables that it is made from.
    pub sources: Vec<Source>,
    /// Which part of which source goes where. Segments never overlap.
    pub segments: Vec<Segment>,
    /// The whole array as written, if all its sources were in memory. Always there for coordinates and strings.
    pub values: Option<Arc<Values>>,
}

impl CubeVariable {
    /// The last part of the path.
    pub fn name(&self) -> &str {
        split_path(&self.path).1
    }

    /// Whether it is one-dimensional and named after its dimension.
    pub fn is_coordinate(&self) -> bool {
        matches!(&self.dims[..], [dim] if dim == self.name())
    }

    /// Decoded size in bytes, held to `u64::MAX`.
    pub fn bytes(&self) -> u64 {
        grid::volume(&self.shape).saturating_mul(self.dtype.size() as u64)
    }
}

/// A stored variable, with its own chunk grid, filters and packing.
#[derive(Clone, Debug)]
pub struct Source {
    /// A position in [`Cube::datasets`].
    pub dataset: usize,
    /// A position in that dataset's variables.
    pub variable: usize,
    /// Stands in for the stored variable where that had to be worked out in memory, as times on a new epoch are.
    pub computed: Option<Arc<Variable>>,
    /// How its elements become the output's, if they are not the same.
    pub recode: Option<Arc<Recode>>,
}

/// A box of a source, and its place in the output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// A position in [`CubeVariable::sources`].
    pub source: usize,
    /// One per axis of the output. A source axis that none of them names is read at index 0.
    pub axes: Vec<Span>,
}

impl Segment {
    /// All of a source of this shape, at the output's origin.
    pub fn whole(source: usize, shape: &[u64]) -> Self {
        let span = |(axis, &len)| Span { start: 0, len, source_axis: Some(axis as u8), source_start: 0 };
        Self { source, axes: shape.iter().enumerate().map(span).collect() }
    }

    /// The box that it fills in the output.
    pub fn region(&self) -> Region {
        self.axes.iter().map(|span| span.start..span.start + span.len).collect()
    }
}

/// A segment along one axis of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
