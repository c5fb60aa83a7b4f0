//! Finds the variables that can be channels, and what their channels are called.

use std::cmp::Reverse;

use crate::cf::packing::Packing;
use crate::cf::roles::Role;
use crate::cube::{Cube, CubeVariable};
use crate::dataset::Values;
use crate::plan::Array;

/// The dimensions of `data`, other than the channel.
pub(super) struct Frame {
    /// Inputs of one step may have their time as a scalar.
    pub time: Option<String>,
    pub grid: Vec<String>,
}

/// A variable on a frame.
pub(super) struct Field {
    /// Its position in the cube.
    pub at: usize,
    /// Its axes for the frame's time and grid, in the frame's order.
    pub time: Option<usize>,
    pub grid: Vec<usize>,
    /// The axis along which its channels lie, if it has several.
    pub level: Option<usize>,
    pub names: Vec<String>,
}

/// The positions of the root's numeric data variables.
fn candidates(cube: &Cube) -> impl Iterator<Item = usize> {
    let is_field = |it: &CubeVariable| it.dtype.is_numeric() && !it.path.contains('/') && it.bytes() > 0;
    cube.data_variables().filter(move |&at| is_field(&cube.variables[at]))
}

impl Frame {
    /// The frame on which most values lie. `time` outranks the dimension that looks like time.
    pub fn of(cube: &Cube, time: Option<&str>) -> Option<Self> {
        let (arrays, mut frames) = (Array::of_cube(cube), Vec::<Self>::new());
        let time = time.filter(|time| cube.variables.iter().any(|it| it.dims.iter().any(|dim| dim == time)));
        for axes in candidates(cube).map(|at| &arrays[at].axes) {
            let Some(time) = axes.iter().find(|it| time.map_or(it.role == Role::Time, |time| it.name == time)) else {
                continue;
            };
            let mut grid: Vec<_> =
                axes.iter().filter(|it| it.name != time.name && (it.len > 1 || it.role == Role::Horizontal)).collect();
            // With no vertical axis, the channels run along what comes before the map: bands, say, or members.
            let before_map = grid.iter().take(grid.len().saturating_sub(2)).position(|it| it.role != Role::Horizontal);
            let level = grid.iter().position(|it| it.role == Role::Vertical).or(before_map);
            level.map(|level| grid.remove(level));
            let frame = Self { time: Some(time.name.clone()), grid: grid.iter().map(|it| it.name.clone()).collect() };
            if !frames.iter().any(|it| (&it.time, &it.grid) == (&frame.time, &frame.grid)) {
                frames.push(frame);
            }
        }
        let values = |frame: &Self| {
            let volumes = frame.fields(cube).into_iter().map(|it| crate::grid::volume(&cube.variables[it.at].shape));
            volumes.fold(0, u64::saturating_add)
        };
        // A map outranks a lesser frame, on which its rows would be channels.
        frames.into_iter().min_by_key(|frame| Reverse((frame.grid.len().min(2), values(frame), frame.grid.len())))
    }

    /// The variables that have the frame's dimensions, and at most one more that is longer than 1.
    pub fn fields(&self, cube: &Cube) -> Vec<Field> {
        let field = |at: usize| {
            let variable = &cube.variables[at];
            let axis = |name: &String| variable.dims.iter().position(|dim| dim == name);
            let time = self.time.as_ref().map_or(Some(None), |time| axis(time).map(Some))?;
            let grid: Vec<usize> = self.grid.iter().map(axis).collect::<Option<_>>()?;
            let others = || (0..variable.dims.len()).filter(|axis| time != Some(*axis) && !grid.contains(axis));
            let mut long = others().filter(|&axis| variable.shape[axis] > 1);
            let (level, None) = (long.next(), long.next()) else { return None };
            let name = |nth: u64| {
                let labels = others().map(|axis| label(cube, &variable.dims[axis], nth.min(variable.shape[axis] - 1)));
                labels.fold(variable.path.clone(), |name, label| format!("{name}_{label}"))
            };
            let names = (0..level.map_or(1, |axis| variable.shape[axis])).map(name).collect();
            Some(Field { at, time, grid, level, names })
        };
        let has_few_levels = |at: &usize| {
            let CubeVariable { dims, shape, .. } = &cube.variables[*at];
            let is_framed = |dim| self.time.as_ref() == Some(dim) || self.grid.contains(dim);
            dims.iter().zip(shape).all(|(dim, len)| is_framed(dim) || *len <= MOST_LEVELS)
        };
        candidates(cube).filter(has_few_levels).filter_map(field).collect()
    }
}

/// Each level gets a name in memory, and an axis longer than this is no list of levels.
const MOST_LEVELS: u64 = 1 << 16;

/// The coordinate's value at `index`, or else the index.
fn label(cube: &Cube, dim: &str, index: u64) -> String {
    let value = |coordinate: &CubeVariable| match coordinate.values.as_deref()? {
        Values::Text(strings) => strings.get(index as usize).map(str::to_owned),
        Values::Fixed(dtype, bytes) => {
            let element = bytes.chunks_exact(dtype.size()).nth(index as usize)?;
            let number = Packing::of(*dtype, &coordinate.attrs).decode(element)?;
            Some(number.as_int().map_or_else(|| number.to_string(), |whole| whole.to_string()))
        }
    };
    cube.variable(dim).filter(|it| it.is_coordinate()).and_then(value).unwrap_or_else(|| index.to_string())
}
