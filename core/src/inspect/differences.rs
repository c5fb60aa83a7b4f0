//! Every way in which the headers of inputs disagree, with the inputs on each side.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::summary::chunk_shape;
use super::{Finding, Held, Kind, Variant};
use crate::cf::calendar::Calendar;
use crate::cf::packing::Packing;
use crate::cf::time::{self, TimeUnits};
use crate::cf::units;
use crate::dataset::{DataType, Dataset, Number, Variable};

/// One respect in which copies of a variable can differ.
struct Aspect {
    kind: Kind,
    what: &'static str,
    consequence: &'static str,
    /// Its value in one copy, if it applies.
    show: fn(&Variable) -> Option<String>,
    /// Whether two copies that show differently still mean the same.
    agree: fn(&Variable, &Variable) -> bool,
}

const REFUSED: &str = "`convert` refuses this";
const NO_MANIFEST: &str = "`convert` copes, but a manifest cannot hold this";

const ASPECTS: [Aspect; 9] = [
    Aspect { kind: Kind::Dimensions, what: "dimensions", consequence: REFUSED, show: dimensions, agree: never },
    Aspect { kind: Kind::Units, what: "units", consequence: REFUSED, show: plain_units, agree: same_units },
    Aspect { kind: Kind::Calendar, what: "calendars", consequence: REFUSED, show: calendar, agree: same_calendar },
    Aspect {
        kind: Kind::Epoch,
        what: "time units",
        consequence: "`convert` puts them on one epoch",
        show: |it| TimeUnits::of(&it.attrs).map(|units| units.text()),
        agree: never,
    },
    Aspect {
        kind: Kind::Type,
        what: "types",
        consequence: "`convert` takes a type that holds them all",
        show: |it| Some(it.dtype.to_string()),
        agree: never,
    },
    Aspect {
        kind: Kind::Packing,
        what: "packings",
        consequence: "`convert` unpacks each input with its own; taking the first for all gives wrong values",
        show: |it| {
            packing(it).map(|it| format!("scale {}, offset {}", Number::Float(it.scale), Number::Float(it.offset)))
        },
        agree: never,
    },
    Aspect {
        kind: Kind::Fill,
        what: "fill values",
        consequence: "`convert` maps them to one",
        show: |it| packing(it).map(|it| list(&it.missing, "none")),
        agree: never,
    },
    Aspect {
        kind: Kind::Chunks,
        what: "chunk shapes",
        consequence: NO_MANIFEST,
        show: |it| is_data(it).then(|| list(chunk_shape(it).unwrap_or_default(), "contiguous").replace(", ", "×")),
        agree: never,
    },
    Aspect { kind: Kind::Filters, what: "filters", consequence: NO_MANIFEST, show: filters, agree: never },
];

pub(super) fn find(datasets: &[Dataset], copies: &IndexMap<&str, Vec<Held<'_>>>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, copies) in copies.iter().filter(|(_, copies)| copies.len() > 1) {
        for aspect in &ASPECTS {
            let variants = aspect.variants(copies);
            if variants.len() > 1 {
                let Aspect { what, consequence, .. } = aspect;
                let message = format!("`{path}` has {} different {what}; {consequence}", variants.len());
                findings.push(Finding { variants, ..Finding::new(aspect.kind, Some(path), message) });
            }
        }
    }
    findings.extend(other_variables(datasets, copies));
    findings
}

impl Aspect {
    fn variants(&self, copies: &[Held<'_>]) -> Vec<Variant> {
        let mut by_value: IndexMap<String, Vec<&Held<'_>>> = IndexMap::new();
        for copy in copies {
            if let Some(value) = (self.show)(copy.1) {
                by_value.entry(value).or_default().push(copy);
            }
        }
        let first = by_value.first().map(|(_, alike)| alike[0].1);
        if by_value.values().skip(1).all(|alike| first.is_some_and(|first| (self.agree)(first, alike[0].1))) {
            return Vec::new();
        }
        variants(by_value.into_iter().map(|(value, alike)| (value, alike.into_iter().map(|it| it.0).collect())))
    }
}

/// Named cases, the commonest first.
pub(super) fn variants<'a>(cases: impl Iterator<Item = (String, Vec<&'a Dataset>)>) -> Vec<Variant> {
    let variant = |(value, inputs): (String, Vec<&Dataset>)| Variant {
        value,
        inputs: inputs.into_iter().map(|it| it.name.clone()).collect(),
    };
    let mut variants: Vec<Variant> = cases.map(variant).collect();
    variants.sort_by_key(|variant| std::cmp::Reverse(variant.inputs.len()));
    variants
}

/// Groups the inputs by which they hold of the variables that are not in all of them.
fn other_variables(datasets: &[Dataset], copies: &IndexMap<&str, Vec<Held<'_>>>) -> Option<Finding> {
    let mut families: IndexMap<Vec<&Arc<str>>, Vec<&Dataset>> = IndexMap::new();
    for dataset in datasets {
        let paths = dataset.variables.iter().map(|it| &it.path).filter(|path| copies[&***path].len() < datasets.len());
        let mut paths: Vec<_> = paths.collect();
        paths.sort_unstable();
        families.entry(paths).or_default().push(dataset);
    }
    let count = families.keys().flatten().collect::<IndexSet<_>>().len();
    let subject = if count == 1 { "1 variable is".to_owned() } else { format!("{count} variables are") };
    let message = format!("{subject} in some inputs only; where no input holds a step, it reads as missing");
    let cases = families.into_iter().map(|(paths, inputs)| (list(&paths, "none of them"), inputs));
    (count > 0).then(|| Finding { variants: variants(cases), ..Finding::new(Kind::Variables, None, message) })
}

fn list<T: ToString>(items: &[T], none: &str) -> String {
    if items.is_empty() { none.to_owned() } else { items.iter().map(T::to_string).collect::<Vec<_>>().join(", ") }
}

fn never(_: &Variable, _: &Variable) -> bool {
    false
}

/// Whether it is read from its chunks. How coordinates and times are stored matters to nobody.
fn is_data(variable: &Variable) -> bool {
    variable.values.is_none()
}

fn dimensions(variable: &Variable) -> Option<String> {
    // The dimension that counts letters is often named after its length.
    let named = variable.dims.len().saturating_sub(usize::from(variable.dtype == DataType::Char));
    Some(list(&variable.dims[..named], "none"))
}

fn plain_units(variable: &Variable) -> Option<String> {
    let units = variable.attrs.text("units").filter(|units| !units.trim().is_empty())?;
    Some(if time::is_time_units(units) { "a time" } else { units }.to_owned())
}

fn same_units(a: &Variable, b: &Variable) -> bool {
    plain_units(a).zip(plain_units(b)).is_some_and(|(a, b)| units::same(&a, &b))
}

fn calendar(variable: &Variable) -> Option<String> {
    variable.attrs.text("units").filter(|units| time::is_time_units(units))?;
    let name = variable.attrs.text("calendar").unwrap_or_default();
    Some(Calendar::parse(name).map_or(name, |calendar| calendar.name()).to_owned())
}

fn same_calendar(a: &Variable, b: &Variable) -> bool {
    TimeUnits::of(&a.attrs).zip(TimeUnits::of(&b.attrs)).is_some_and(|(a, b)| a.same_calendar(&b))
}

fn packing(variable: &Variable) -> Option<Packing> {
    variable.dtype.is_numeric().then(|| Packing::of(variable.dtype, &variable.attrs))
}

fn filters(variable: &Variable) -> Option<String> {
    let order = if variable.encoding.big_endian { ", big-endian" } else { "" };
    is_data(variable).then(|| list(&variable.encoding.filters, "none") + order)
}
