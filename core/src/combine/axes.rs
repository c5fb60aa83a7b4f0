//! Finds the dimensions along which the inputs differ, and places each input on them.
//!
//! Time joins whenever it differs. Another dimension joins only when inputs of one time differ along it:
//! otherwise the grid changed from one time to the next, and that is refused.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::keys::{self, Keys, Variant};
use super::placement::{self, Placement};
use super::{CombineError, Holder, Inputs, Note, Topic, select};
use crate::cf::roles::{self, Role};
use crate::dataset::{DataType, Variable, split_path};

/// Grids count as one when they differ by less than this share of a cell.
pub(super) const GRID_TOLERANCE: f64 = 1e-3;

/// A dimension on which inputs have a place.
pub(super) struct Axis {
    pub name: String,
    /// It applies to this group and those below.
    pub group: String,
    pub is_time: bool,
    /// Whether the inputs differ along it.
    pub is_joined: bool,
    /// Whether no input has it as a dimension.
    pub is_new: bool,
    /// The variable that orders it.
    pub keys: Option<Keys>,
    pub placement: Placement,
}

impl Axis {
    fn keyed(variable: &Variable, keys: Keys, placement: Placement, is_time: bool, is_joined: bool) -> Self {
        let name = variable.dims.first().map_or(variable.name(), String::as_str).to_owned();
        let group = split_path(&variable.path).0.to_owned();
        Self { name, group, is_time, is_joined, is_new: variable.dims.is_empty(), keys: Some(keys), placement }
    }

    pub fn covers(&self, path: &str) -> bool {
        self.group.is_empty() || path.strip_prefix(&self.group).is_some_and(|rest| rest.starts_with('/'))
    }

    pub fn is_ordered_by(&self, path: &str) -> bool {
        self.keys.as_ref().is_some_and(|keys| keys.path == path)
    }
}

/// Every dimension that has a coordinate or that the user named; time first.
#[derive(Default)]
pub(super) struct Axes(pub Vec<Axis>);

impl Axes {
    pub fn find(inputs: &Inputs<'_>, notes: &mut Vec<Note>) -> Result<Self, CombineError> {
        let mut axes = Self::default();
        if inputs.datasets.len() == 1 && inputs.options.concat_dims.is_empty() {
            return Ok(axes);
        }
        let (times, others): (Vec<_>, Vec<_>) = (inputs.holders.values())
            .filter(|holders| holders.iter().all(|&it| inputs.get(it).is_coordinate() && orders(inputs.get(it))))
            .partition(|holders| is_time(inputs.get(holders[0])));
        // A counter that starts anew in every file is no coordinate if a time variable can order the steps.
        let (counters, times): (Vec<_>, Vec<_>) =
            times.into_iter().partition(|it| !keys::has_time_units(inputs.get(it[0])));
        for holders in times {
            axes.add_coordinate(inputs, holders, notes)?;
        }
        axes.add_other_time(inputs, notes)?;
        for holders in counters.into_iter().chain(others) {
            let (group, name) = split_path(&inputs.get(holders[0]).path);
            if !axes.0.iter().any(|axis| axis.name == name && axis.group == group) {
                axes.add_coordinate(inputs, holders, notes)?;
            }
        }
        axes.add_scalars(inputs, notes)?;
        for name in &inputs.options.concat_dims {
            // A coordinate that is the same in all inputs, and no time, only stands in for one.
            let is_dated = |axis: &Axis| axis.keys.as_ref().is_some_and(Keys::are_dates);
            if axes.0.iter().any(|axis| axis.name == *name && (is_dated(axis) || axes.joined().next().is_some())) {
                continue;
            }
            axes.0.retain(|axis| axis.name != *name);
            let axis = axes.in_argument_order(inputs, name);
            if axis.is_new && axis.placement.len == 1 && axes.joined().next().is_some() {
                let dims: IndexSet<&str> = axes.joined().map(|axis| axis.name.as_str()).collect();
                return Err(select::unknown("--concat-dim", "dimension", name, dims.into_iter()));
            }
            axes.0.push(axis);
        }
        Ok(axes)
    }

    pub fn joined(&self) -> impl Iterator<Item = &Axis> {
        self.0.iter().filter(|axis| axis.is_joined)
    }

    /// The datasets, earliest first.
    pub fn order(&self, count: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..count).collect();
        let start = |axis: &Axis, dataset| axis.placement.hull(dataset).map_or(u64::MAX, |hull| hull.0);
        order.sort_by_cached_key(|&dataset| self.joined().map(|axis| start(axis, dataset)).collect::<Vec<_>>());
        order
    }

    /// The joined axis that a dimension of a variable is, if any. The nearest group's coordinate decides.
    pub fn resolve(&self, variable: &Variable, dim: usize) -> Option<usize> {
        let applies =
            |(_, axis): &(usize, &Axis)| !axis.is_new && axis.name == variable.dims[dim] && axis.covers(&variable.path);
        let (at, axis) = self.0.iter().enumerate().filter(applies).max_by_key(|(_, axis)| axis.group.len())?;
        axis.is_joined.then_some(at)
    }

    fn add_coordinate(
        &mut self,
        inputs: &Inputs<'_>,
        holders: &[Holder],
        notes: &mut Vec<Note>,
    ) -> Result<(), CombineError> {
        let variable = inputs.get(holders[0]);
        let (is_time, is_named) = (is_time(variable), inputs.options.concat_dims.contains(&variable.name().to_owned()));
        let keys = Keys::read(inputs, holders)?;
        let share = if is_time || keys.are_strings() { 0.0 } else { GRID_TOLERANCE };
        let different = keys.first_different(share).filter(|_| !inputs.is_identical(&variable.path));
        let Some(different) = different else {
            if keys.first_different(0.0).is_some() && !inputs.is_identical(&variable.path) {
                notes.push(Note::from(format!(
                    "`{}` differs between files by rounding; the earliest file's is kept",
                    variable.path
                )));
            }
            let placement = Placement::shared(&keys);
            self.0.push(Axis::keyed(variable, keys, placement, is_time, false));
            return Ok(());
        };
        let placement = Placement::union(inputs, &keys, !is_time);
        if is_time {
            let whole = placement.as_ref().ok().filter(|_| !inputs.options.is_sample);
            let gap = whole.and_then(|it| placement::gap_note(it.steps(&keys), &keys));
            notes.extend(gap.map(|text| Note::on(Topic::Gap, &keys.path, text)));
        } else {
            let (dim, files) = (keys.path.clone(), [0, different].map(|variant| inputs.name(keys.owners[variant])));
            let values = [keys.show_against(0, different), keys.show_against(different, 0)];
            let fills_axis = |it: &Placement| [0, different].iter().all(|&at| keys.variants[at].len() as u64 == it.len);
            let role = role(variable);
            let is_split = |it| self.splits_one_time(inputs, it, role == Role::Vertical);
            match &placement {
                Ok(placement) if fills_axis(placement) && !is_named => {
                    return Err(CombineError::Flipped { dim, files, values });
                }
                Ok(placement) if is_split(placement) && (role != Role::Horizontal || is_tiling(placement)) => {}
                _ if is_named => {}
                _ => return Err(CombineError::OtherGrid { dim, files, values }),
            }
        }
        self.0.push(Axis::keyed(variable, keys, placement?, is_time, true));
        Ok(())
    }

    /// Whether some inputs that start at one time lie differently in `placement`. They must hold the same
    /// variables, unless `any_variables`: each variable may have levels of its own, but not a grid of its own.
    fn splits_one_time(&self, inputs: &Inputs<'_>, placement: &Placement, any_variables: bool) -> bool {
        let mut seen = HashMap::new();
        (0..placement.of.len()).any(|dataset| {
            let times = self.joined().filter(|axis| axis.is_time);
            let when: Vec<_> = times.map(|axis| axis.placement.hull(dataset).map(|hull| hull.0)).collect();
            let family = (!any_variables).then(|| inputs.family(dataset));
            placement.runs(dataset).is_some_and(|runs| *seen.entry((when, family)).or_insert(runs) != runs)
        })
    }

    /// Where no time coordinate differs, looks for the time in a scalar or in another variable on a dimension.
    fn add_other_time(&mut self, inputs: &Inputs<'_>, notes: &mut Vec<Note>) -> Result<(), CombineError> {
        if self.joined().next().is_some() {
            return Ok(());
        }
        let is_candidate = |it: &Variable| keys::has_time_units(it) && it.dims.len() <= 1 && !it.is_coordinate();
        let mut candidates: Vec<&Vec<Holder>> = (inputs.holders.values())
            .filter(|holders| holders.iter().all(|&it| is_candidate(inputs.get(it))))
            .filter(|holders| !inputs.is_identical(&inputs.get(holders[0]).path))
            .collect();
        let coordinate = |dim: &String| inputs.holders.keys().any(|path| split_path(path).1 == dim);
        let bounds: HashSet<&str> =
            inputs.holders.values().filter_map(|it| inputs.get(it[0]).attrs.text("bounds")).collect();
        candidates.sort_by_key(|holders| {
            let variable = inputs.get(holders[0]);
            let is_main = variable.attrs.text("axis") == Some("T") || variable.name().eq_ignore_ascii_case("time");
            (variable.dims.first().map_or(1, |dim| if coordinate(dim) { 2 } else { 0 }), !is_main)
        });
        for holders in candidates {
            let variable = inputs.get(holders[0]);
            let is_open = |dim: &String| {
                let in_argument_order = !coordinate(dim) && inputs.options.concat_dims.contains(dim);
                !in_argument_order && !self.0.iter().any(|axis| axis.name == *dim)
            };
            if !variable.dims.iter().all(is_open) || bounds.contains(variable.name()) {
                continue;
            }
            let keys = Keys::read(inputs, holders)?;
            if keys.first_different(0.0).is_none()
                || (variable.dims.is_empty() && self.is_told_otherwise(inputs, variable))
            {
                continue;
            }
            let rises = |own: &Variant| own.keys().all(|it| !it.value.is_nan()) && own.rises();
            let placement = if variable.dims.is_empty() || keys.variants.iter().all(rises) {
                Placement::union(inputs, &keys, false)?
            } else {
                whole_files_by_time(&keys)
            };
            let axis = Axis::keyed(variable, keys, placement, true, true);
            notes.push(Note::from(match axis.is_new {
                true => format!("the scalar `{}` differs between files and becomes a dimension", variable.path),
                false => format!("`{}` has no usable coordinate, so `{}` orders it", axis.name, variable.path),
            }));
            self.0.push(axis);
            break;
        }
        Ok(())
    }

    /// Whether the user named other dimensions to join along, so that this scalar should not become one.
    fn is_told_otherwise(&self, inputs: &Inputs<'_>, scalar: &Variable) -> bool {
        let named = &inputs.options.concat_dims;
        !named.is_empty() && !named.iter().any(|name| name == scalar.name())
    }

    /// Makes a dimension of each scalar that the user named, and of each scalar coordinate, such as a level or a
    /// member, that tells apart inputs which are otherwise the same.
    fn add_scalars(&mut self, inputs: &Inputs<'_>, notes: &mut Vec<Note>) -> Result<(), CombineError> {
        let coordinates = inputs.holders.values().filter_map(|it| inputs.get(it[0]).attrs.text("coordinates"));
        let coordinates: HashSet<&str> = coordinates.flat_map(str::split_whitespace).collect();
        for holders in inputs.holders.values() {
            let variable = inputs.get(holders[0]);
            let is_named = inputs.options.concat_dims.iter().any(|name| name == variable.name());
            let is_wanted =
                is_named || (coordinates.contains(variable.name()) && !self.is_told_otherwise(inputs, variable));
            let is_scalar = holders.iter().all(|&it| inputs.get(it).dims.is_empty() && orders(inputs.get(it)));
            if !is_wanted
                || !is_scalar
                || inputs.is_identical(&variable.path)
                || self.0.iter().any(|it| it.name == variable.name())
            {
                continue;
            }
            let keys = Keys::read(inputs, holders)?;
            let mut seen = HashMap::new();
            let mut tells_apart = |holder: &Holder| {
                let own = keys.variant_of[holder.dataset].map(|variant| keys.variants[variant].key(0).value);
                *seen.entry((self.place(holder.dataset), inputs.family(holder.dataset))).or_insert(own) != own
            };
            if is_named || (keys.first_different(0.0).is_some() && holders.iter().any(&mut tells_apart)) {
                let placement = Placement::union(inputs, &keys, false)?;
                notes.push(Note::from(format!("the scalar `{}` becomes a dimension", variable.path)));
                self.0.push(Axis::keyed(variable, keys, placement, is_time(variable), true));
            }
        }
        Ok(())
    }

    /// Where a dataset lies on the axes found so far.
    fn place(&self, dataset: usize) -> Vec<Option<(u64, u64)>> {
        self.joined().map(|axis| axis.placement.hull(dataset)).collect()
    }

    /// Each input follows the last one that has the same place and one of its variables.
    fn in_argument_order(&self, inputs: &Inputs<'_>, name: &str) -> Axis {
        let length = |it: &Variable| it.dims.iter().position(|dim| dim == name).map(|at| it.shape[at]);
        let is_new = !inputs.datasets.iter().flat_map(|dataset| &dataset.variables).any(|it| length(it).is_some());
        let mut ends: HashMap<_, u64> = HashMap::new();
        let blocks = inputs.datasets.iter().enumerate().map(|(at, dataset)| {
            let len = if is_new { 1 } else { dataset.variables.iter().find_map(length)? };
            let described: HashSet<&str> = dataset.variables.iter().flat_map(Variable::described_by).collect();
            let on_axis = || dataset.variables.iter().filter(|it| is_new || length(it).is_some());
            let has_data = on_axis().any(|it| !described.contains(it.name()));
            let data = on_axis().filter(|it| !has_data || !described.contains(it.name()));
            let lanes: Vec<_> = data.map(|variable| (self.place(at), &variable.path)).collect();
            let start = lanes.iter().filter_map(|lane| ends.get(lane)).copied().max().unwrap_or(0);
            ends.extend(lanes.into_iter().map(|lane| (lane, start + len)));
            Some((start, len))
        });
        let placement = Placement::blocks(blocks);
        Axis {
            name: name.to_owned(),
            group: String::new(),
            is_time: false,
            is_joined: true,
            is_new,
            keys: None,
            placement,
        }
    }
}

fn orders(variable: &Variable) -> bool {
    variable.dtype.is_numeric() || variable.dtype == DataType::String
}

fn role(coordinate: &Variable) -> Role {
    roles::role(coordinate.name(), Some(&coordinate.attrs))
}

fn is_time(coordinate: &Variable) -> bool {
    keys::has_time_units(coordinate) || role(coordinate) == Role::Time
}

/// Whether inputs lie side by side, each in one piece and sharing no position with another piece.
fn is_tiling(placement: &Placement) -> bool {
    let pieces: HashSet<_> = placement.of.iter().flatten().map(|(_, runs)| runs).collect();
    pieces.iter().all(|runs| runs.len() == 1) && pieces.iter().map(|runs| runs[0].len).sum::<u64>() == placement.len
}

/// For records in no strict order, such as observations: files stay whole and follow their earliest times.
fn whole_files_by_time(keys: &Keys) -> Placement {
    let earliest: Vec<_> = keys.variants.iter().map(|own| own.keys().min_by(|a, b| a.order(b))).collect();
    let mut order: Vec<usize> = (0..keys.variants.len()).collect();
    order.sort_by(|&a, &b| {
        earliest[a].zip(earliest[b]).map_or(earliest[a].is_some().cmp(&earliest[b].is_some()), |(a, b)| a.order(&b))
    });
    let (mut blocks, mut end) = (vec![(0, 0); order.len()], 0);
    for (rank, &variant) in order.iter().enumerate() {
        let own = &keys.variants[variant];
        let equal = |other: &&usize| own.keys().map(|it| it.value).eq(keys.variants[**other].keys().map(|it| it.value));
        blocks[variant] = order[..rank].last().filter(equal).map_or((end, own.len() as u64), |&twin| blocks[twin]);
        end = blocks[variant].0 + blocks[variant].1;
    }
    Placement::blocks(keys.variant_of.iter().map(|it| it.map(|variant| blocks[variant])))
}
