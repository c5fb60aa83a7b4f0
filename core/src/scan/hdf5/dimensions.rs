//! Gives every axis of every HDF5 dataset a NetCDF dimension, by libnetcdf's rules.
//!
//! An axis takes the dimension that `_Netcdf4Coordinates` numbers, or else the scale attached to it. Failing both it
//! takes any dimension of its group with the same length, or a new one called `phony_dim_N`. An unlimited dimension
//! is as long as its longest variable.

use std::collections::BTreeMap;

use super::array::Array;
use super::layout::Layout;

/// The prefix of a variable that is named after a dimension without being its coordinate.
pub(super) const NOT_A_COORDINATE: &str = "_nc4_non_coord_";

struct Dimension {
    name: String,
    len: u64,
    unlimited: bool,
}

/// The names and lengths of the axes of one dataset.
#[derive(Default)]
pub(super) struct Axes {
    pub(super) names: Vec<String>,
    pub(super) shape: Vec<u64>,
}

#[derive(Default)]
struct Dimensions {
    all: Vec<Dimension>,
    by_address: BTreeMap<u64, usize>,
    by_id: BTreeMap<i128, usize>,
    /// By group, length and being unlimited.
    by_length: BTreeMap<(usize, u64, bool), Vec<usize>>,
    next_id: i128,
}

/// The axes of each array. `phony_order` lists the arrays in the order in which they may make up dimensions.
pub(super) fn assign(arrays: &[Array], phony_order: impl Iterator<Item = usize>) -> Vec<Axes> {
    let mut dims = Dimensions::default();
    let mut declared: Vec<Vec<Option<usize>>> = Vec::with_capacity(arrays.len());
    let is_dimension = |array: &Array| array.described.scales.is_scale && !array.space.shape.is_empty();
    let own: Vec<Option<usize>> = arrays.iter().map(|array| is_dimension(array).then(|| dims.declare(array))).collect();
    for (array, own) in arrays.iter().zip(own) {
        let axes = 0..if array.is_bare_dimension() { 0 } else { array.space.shape.len() };
        declared.push(axes.map(|axis| own.filter(|_| axis == 0).or_else(|| dims.declared(array, axis))).collect());
    }
    for (array, declared) in arrays.iter().zip(&declared) {
        for (dim, &len) in declared.iter().zip(&array.space.shape) {
            if let Some(dim) = dim.map(|dim| &mut dims.all[dim]).filter(|dim| dim.unlimited) {
                dim.len = dim.len.max(len);
            }
        }
    }
    for (array, dim) in arrays.iter().filter_map(|array| Some((array, *dims.by_address.get(&array.address)?))) {
        let Dimension { len, unlimited, .. } = dims.all[dim];
        dims.by_length.entry((array.group, len, unlimited)).or_default().push(dim);
    }

    let mut all_axes: Vec<Axes> = arrays.iter().map(|_| Axes::default()).collect();
    for at in phony_order {
        let (array, chosen) = (&arrays[at], &mut declared[at]);
        for axis in 0..chosen.len() {
            let len = array.space.shape[axis];
            // Only chunked data can fall short of its dimension.
            let can_pad = matches!(array.layout, Layout::Chunked(_));
            let fits = |dim: &Dimension| dim.len == len || dim.unlimited && can_pad;
            let dim =
                chosen[axis].filter(|&dim| fits(&dims.all[dim])).unwrap_or_else(|| dims.phony(array, axis, chosen));
            chosen[axis] = Some(dim);
            all_axes[at].names.push(dims.all[dim].name.clone());
            all_axes[at].shape.push(dims.all[dim].len);
        }
    }
    all_axes
}

impl Dimensions {
    fn declare(&mut self, scale: &Array) -> usize {
        let (at, unlimited) = (self.all.len(), scale.space.is_unlimited(0));
        let id = scale.described.scales.id.unwrap_or(self.next_id);
        self.next_id = self.next_id.max(id.saturating_add(1));
        self.by_id.entry(id).or_insert(at);
        self.by_address.entry(scale.address).or_insert(at);
        self.all.push(Dimension {
            name: scale.name.clone(),
            len: if unlimited { 0 } else { scale.space.shape[0] },
            unlimited,
        });
        at
    }

    /// The dimension that the file names for an axis.
    fn declared(&self, array: &Array, axis: usize) -> Option<usize> {
        let (scales, len) = (&array.described.scales, array.space.shape[axis]);
        let attached = scales.attached.get(axis).and_then(|address| self.by_address.get(&(*address)?));
        let numbered = scales.axis_ids.get(axis).and_then(|id| self.by_id.get(id));
        // Numbers go stale when a tool copies datasets between files, so an attached scale comes first.
        attached.into_iter().chain(numbered).copied().find(|&dim| self.all[dim].unlimited || self.all[dim].len == len)
    }

    fn phony(&mut self, array: &Array, axis: usize, taken: &[Option<usize>]) -> usize {
        let (len, unlimited) = (array.space.shape[axis], array.space.is_unlimited(axis));
        let alike = self.by_length.entry((array.group, len, unlimited)).or_default();
        if let Some(&dim) = alike.iter().find(|&&dim| !taken.contains(&Some(dim))) {
            return dim;
        }
        alike.push(self.all.len());
        self.all.push(Dimension { name: format!("phony_dim_{}", self.next_id), len, unlimited });
        self.next_id += 1;
        self.all.len() - 1
    }
}
