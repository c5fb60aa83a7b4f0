//! Turns a recipe's pattern and reads into boxes on one array.

use serde::Serialize;

use super::{Array, Axis, PlanError};
use crate::cf::roles::Role;
use crate::recipe::{AccessPattern, Extent, Read, Recipe};

/// A box that is read from anywhere in an array.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReadBox {
    /// What to call it: `series`, `map`, `step`, or the read as it was typed.
    pub name: String,
    /// Elements along each axis, at most the axis's length.
    pub shape: Vec<u64>,
    /// How often it happens, relative to the others. Zero if it is not planned for.
    pub weight: f64,
}

impl ReadBox {
    fn of_whole_axes(name: &str, array: &Array, whole: impl Fn(Role) -> bool) -> Self {
        let len = |axis: &Axis| if axis.role == Role::Bounds || whole(axis.role) { axis.len } else { axis.len.min(1) };
        Self { name: name.into(), shape: array.axes.iter().map(len).collect(), weight: 1.0 }
    }

    /// One point at every step.
    pub fn series(array: &Array) -> Self {
        Self::of_whole_axes("series", array, |role| role == Role::Time)
    }

    /// Every point at one step and level. Where there are no points, as in a profile, it is all of one step.
    pub fn map(array: &Array) -> Self {
        let flat = array.has(Role::Horizontal);
        Self::of_whole_axes("map", array, |role| if flat { role == Role::Horizontal } else { role != Role::Time })
    }

    /// Everything at one step.
    pub fn step(array: &Array) -> Self {
        Self::of_whole_axes("step", array, |role| role != Role::Time)
    }

    /// The user's read. It may name dimensions that this array lacks.
    pub fn of_read(read: &Read, array: &Array) -> Result<Self, PlanError> {
        let len = |axis: &Axis| match read.extents.iter().find(|(dim, _)| *dim == axis.name).map(|it| it.1) {
            None => Ok(axis.len),
            Some(Extent::Elements(length)) => Ok(length.on(axis.len).min(axis.len)),
            Some(Extent::Measured(span)) => match axis.step {
                Some(step) if step.unit == span.unit => {
                    Ok(((span.value / step.value).round() as u64).max(1).min(axis.len))
                }
                Some(step) => Err(PlanError::WrongUnit { dim: axis.name.clone(), span, step: step.spoken() }),
                None if axis.len <= 1 => Ok(axis.len),
                None => Err(PlanError::NoStep { dim: axis.name.clone(), span }),
            },
        };
        let name = Read { weight: 1.0, ..read.clone() }.to_string();
        Ok(Self { name, shape: array.axes.iter().map(len).collect::<Result<_, _>>()?, weight: read.weight })
    }
}

/// The reads to plan for: the pattern's, then the user's. A pattern says nothing about an array with no time.
pub(super) fn workload(array: &Array, recipe: &Recipe) -> Result<Vec<ReadBox>, PlanError> {
    let named = match recipe.pattern().filter(|_| array.has(Role::Time)) {
        None => vec![],
        Some(AccessPattern::Temporal) => vec![ReadBox::series(array)],
        Some(AccessPattern::Spatial) => vec![ReadBox::map(array)],
        Some(AccessPattern::Balanced) => vec![ReadBox::series(array), ReadBox::map(array)],
        Some(AccessPattern::Training) => vec![ReadBox::step(array)],
    };
    named.into_iter().map(Ok).chain(recipe.reads.iter().flatten().map(|read| ReadBox::of_read(read, array))).collect()
}
