//! Chooses one stored form for a variable whose copies may differ in type, packing and fill.

use std::sync::Arc;

use super::{CombineError, Inputs, Note, Topic, keys};
use crate::cf::packing::{self, Packing};
use crate::cf::units;
use crate::cube::CubeVariable;
use crate::dataset::{Attribute, DataType, Dataset, Number, Variable};
use crate::grid;

/// Refuses copies whose dimensions or meaning differ.
pub(super) fn refuse_mismatches(inputs: &Inputs<'_>, variable: &CubeVariable) -> Result<(), CombineError> {
    let stored: Vec<_> = variable.sources.iter().map(|source| source.stored(inputs.datasets)).collect();
    // The dimension that counts letters is often named after its length.
    let named = |it: &Variable| it.dims.len() - usize::from(it.dtype == DataType::Char && !it.dims.is_empty());
    let same_dims =
        |a: &Variable, b: &Variable| a.dims.len() == b.dims.len() && a.dims[..named(a)] == b.dims[..named(b)];
    refuse_other_meanings(&stored)?;
    refuse_unless(&stored, "dimensions", |it| Some(format!("[{}]", it.dims.join(", "))), same_dims)
}

/// Refuses copies whose numbers do not mean the same. Time units are compared where they are decoded.
pub(crate) fn refuse_other_meanings(stored: &[(&Dataset, &Variable)]) -> Result<(), CombineError> {
    let same_kind = |a: &Variable, b: &Variable| a.dtype == b.dtype || (a.dtype.is_numeric() && b.dtype.is_numeric());
    refuse_unless(stored, "elements", |it| Some(it.dtype.to_string()), same_kind)?;
    let units_of = |it: &Variable| it.attrs.text("units").filter(|it| !it.trim().is_empty()).map(str::to_owned);
    refuse_unless(stored, "units", units_of, |a, b| {
        let text = |it| units_of(it).unwrap_or_default();
        (keys::has_time_units(a) && keys::has_time_units(b)) || units::same(&text(a), &text(b))
    })?;
    let flags = |it: &Variable| {
        let values = it.attrs.get("flag_values").or(it.attrs.get("flag_masks"))?;
        Some(format!("{values}: {}", it.attrs.text("flag_meanings")?.split_whitespace().collect::<Vec<_>>().join(" ")))
    };
    refuse_unless(stored, "flags", flags, |a, b| flags(a) == flags(b))
}

/// Compares each copy for which `show` has something to say with the first such.
fn refuse_unless(
    stored: &[(&Dataset, &Variable)],
    what: &'static str,
    show: impl Fn(&Variable) -> Option<String>,
    agree: impl Fn(&Variable, &Variable) -> bool,
) -> Result<(), CombineError> {
    let Some(&(first_file, first)) = stored.iter().find(|(_, it)| show(it).is_some()) else { return Ok(()) };
    let shared =
        |it: &Variable| Arc::ptr_eq(&it.attrs, &first.attrs) && it.dtype == first.dtype && it.dims == first.dims;
    match stored.iter().find(|(_, it)| !shared(it) && show(it).is_some() && !agree(first, it)) {
        None => Ok(()),
        Some(&(file, other)) => Err(CombineError::Mismatch {
            variable: first.path.to_string(),
            what,
            files: [first_file.name.clone(), file.name.clone()],
            values: [first, other].map(|it| show(it).unwrap_or_default()),
        }),
    }
}

/// Sets the type, fill and packing attributes of `variable`, and how each source is recoded to them.
pub(super) fn choose_form(inputs: &Inputs<'_>, variable: &mut CubeVariable, notes: &mut Vec<Note>) {
    let path = variable.path.clone();
    let filled: u64 = variable
        .segments
        .iter()
        .map(|segment| grid::volume(&grid::extent(&segment.region())))
        .fold(0, u64::saturating_add);
    let has_holes = filled < grid::volume(&variable.shape);
    if has_holes && variable.dtype != DataType::Char && !inputs.options.is_sample {
        let share = 100.0 - 100.0 * filled as f64 / grid::volume(&variable.shape) as f64;
        notes.push(Note::from(
            format!("no file holds {share:.3}% of `{path}`; those cells read as missing").replace(".000%", "%"),
        ));
    }
    if !variable.dtype.is_numeric() {
        return;
    }
    let mut packings: Vec<Packing> = Vec::new();
    for source in &variable.sources {
        let Variable { dtype, attrs, .. } = source.stored(inputs.datasets).1;
        packings.extend(Some(Packing::of(*dtype, attrs)).filter(|packing| packings.last() != Some(packing)));
    }
    let first = &packings[0];
    let stored_type = variable.sources[0].stored(inputs.datasets).1.dtype;
    let is_time = variable.attrs.text("units").is_some_and(crate::cf::time::is_time_units);
    let unpack = inputs.options.unpack && (packings.iter().any(Packing::is_scaled) || (packings.len() > 1 && !is_time));
    let same_type = variable.sources.iter().all(|source| source.stored(inputs.datasets).1.dtype == stored_type);

    if packings.len() == 1 && same_type && !unpack && !(has_holes && first.missing.is_empty()) {
        keep_form(variable, first, stored_type, has_holes, notes);
        widen_valid_range(inputs, variable, None);
        return;
    }
    let to = if unpack || packings.iter().any(|it| (it.scale, it.offset) != (first.scale, first.offset)) {
        let wide = is_time || packings.iter().any(|it| it.unpacked_type() == DataType::Float64);
        Packing::floats(if wide { DataType::Float64 } else { DataType::Float32 })
    } else {
        Packing { scale: first.scale, offset: first.offset, ..common_type(&packings, has_holes) }
    };
    if let Some(other) = packings.get(1) {
        notes.push(Note::on(
            Topic::Form,
            &path,
            format!("`{path}` is stored differently in its files ({first}; {other}), so it becomes {to}"),
        ));
    }
    variable.store_as(inputs.datasets, &to, None);
    widen_valid_range(inputs, variable, Some(&to));
}

/// The narrowest type that holds every value of all `packings`, and a fill if one is needed.
pub(crate) fn common_type(packings: &[Packing], has_holes: bool) -> Packing {
    let float_bits = |it: &Packing| if it.dtype.is_float() { it.dtype.size() } else { 2 * it.dtype.size() };
    let widest_float =
        if packings.iter().all(|it| float_bits(it) <= 4) { DataType::Float32 } else { DataType::Float64 };
    if packings.iter().any(|it| it.dtype.is_float()) {
        return Packing::floats(widest_float);
    }
    let (least, greatest) =
        packings.iter().map(|it| it.dtype.range()).fold((0, 0), |a, b| (a.0.min(b.0), a.1.max(b.1)));
    // The fill furthest from zero is the least likely to be a real value in another file; if it is one, recoding fails.
    // The type's own extreme is further still, but packed values reach it.
    let fills = || packings.iter().flat_map(|it| it.missing.first()).copied();
    let are_alike = packings.iter().all(|it| it.missing.first() == packings[0].missing.first());
    let extreme =
        (!are_alike && !packings[0].is_scaled()).then_some(Number::Int(if least < 0 { least } else { greatest }));
    let fill = fills().rev().chain(extreme).max_by_key(|fill| fill.as_int().map(i128::abs));
    // With no fill to take, a wider type has one that no file can hold.
    let spare = i128::from(has_holes && fill.is_none() && greatest < i64::MAX.into());
    let holds = |dtype: &DataType| {
        matches!(dtype.kind(), 'i' | 'u') && dtype.range().0 <= least && greatest + spare <= dtype.range().1
    };
    let Some(dtype) = DataType::ALL.into_iter().filter(holds).min_by_key(|dtype| dtype.size()) else {
        return Packing::floats(DataType::Float64);
    };
    Packing { missing: Vec::from_iter(fill.or(has_holes.then(|| dtype.default_fill()))), ..Packing::plain(dtype) }
}

/// Keeps the stored bits, and makes `_FillValue` a number of the stored type or leaves it out.
fn keep_form(variable: &mut CubeVariable, packing: &Packing, stored: DataType, has_holes: bool, notes: &mut Vec<Note>) {
    variable.dtype = stored;
    let as_stored = |number: Number| {
        stored.hold(number).or_else(|| Some(stored.read(&packing.dtype.bytes_of(packing.dtype.hold(number)?))))
    };
    let given = variable.attrs.get("_FillValue").cloned();
    let fill = variable.attrs.number("_FillValue").and_then(as_stored);
    if let Some(given) = given.filter(|_| fill.is_none()) {
        variable.attrs.remove("_FillValue");
        notes.push(Note::from(format!(
            "the _FillValue of `{}`, {given}, is no {stored} and is left out",
            variable.path
        )));
    }
    if let Some(fill) = fill.or(packing.missing.first().copied().and_then(as_stored).filter(|_| has_holes)) {
        variable.attrs.set("_FillValue", Attribute::number(stored, fill));
        variable.fill = fill;
    }
}

/// Makes `valid_*` cover every source's, in the output's numbers, since some readers mask by them.
fn widen_valid_range(inputs: &Inputs<'_>, variable: &mut CubeVariable, to: Option<&Packing>) {
    const NAMES: [&str; 3] = ["valid_min", "valid_max", "valid_range"];
    let stored = || variable.sources.iter().map(|source| source.stored(inputs.datasets).1);
    if to.is_none() && stored().all(|it| NAMES.iter().all(|name| it.attrs.get(name) == variable.attrs.get(name))) {
        return;
    }
    let ranges: Vec<[Option<f64>; 2]> = stored().map(|it| packing::valid_range(it.dtype, &it.attrs)).collect();
    let widest =
        |end: usize, pick: fn(f64, f64) -> f64| ranges.iter().map(|it| it[end]).reduce(|a, b| Some(pick(a?, b?)))?;
    let range = [widest(0, f64::min), widest(1, f64::max)];
    packing::set_valid_range(variable.dtype, &mut variable.attrs, range);
}
