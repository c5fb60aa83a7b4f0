//! Stretches a cube of sample files to a whole archive's span, with nothing in it but coordinates.

use std::sync::Arc;

use super::{Frequency, GrowError, form};
use crate::cf::packing::{self, Packing};
use crate::cf::time::{self, Instant, TimeUnits};
use crate::combine::{self, Contents};
use crate::cube::{Cube, CubeVariable};
use crate::dataset::{Attribute, DataType, Number, Values, join_path, split_path};
use crate::recipe::Time;

/// The coordinate is held in memory, by this program and by every reader.
const MOST_STEPS: usize = 10_000_000;

/// The steps of a template.
#[derive(Clone, Debug)]
pub struct Template {
    /// The dimension.
    pub dim: String,
    /// How many steps it has.
    pub steps: u64,
    /// The distance between them.
    pub frequency: Frequency,
    /// The first and the last, as dates.
    pub ends: [String; 2],
}

fn refuse<T>(message: String) -> Result<T, GrowError> {
    Err(GrowError::Template(message))
}

/// The name of the scalar that holds the time of a file with no dimension for it.
pub fn scalar_time(cube: &Cube) -> Option<&str> {
    let scalars = cube.variables.iter().filter(|it| it.dims.is_empty() && TimeUnits::of(&it.attrs).is_some());
    scalars.map(CubeVariable::name).min_by_key(|name| *name != "time")
}

/// Gives `dim` the steps that `span` asks for. Its other arrays lose their segments and can be missing.
pub fn template(cube: &mut Cube, dim: &str, span: &Time, contents: &dyn Contents) -> Result<Template, GrowError> {
    let on_dim = |it: &CubeVariable| matches!(&it.dims[..], [own] if own == dim);
    let times = (0..cube.variables.len()).filter(|&at| on_dim(&cube.variables[at]));
    let mut times: Vec<(usize, TimeUnits)> =
        times.filter_map(|at| Some((at, TimeUnits::of(&cube.variables[at].attrs)?))).collect();
    // Each group's own coordinate, or else the one time that orders the dimension.
    times.sort_by_key(|(at, _)| (!cube.variables[*at].is_coordinate(), cube.variables[*at].name() != "time"));
    let first = times.first().map(|it| it.0);
    times.retain(|(at, _)| Some(*at) == first || cube.variables[*at].is_coordinate());

    let (mut made, mut template) = (Vec::new(), None);
    for (at, units) in times {
        let coordinate = &cube.variables[at];
        let sample = instants(cube, coordinate, &units, contents)?;
        let frequency = match &span.freq {
            Some(text) => text.parse().or_else(|cause| refuse(format!("--freq: {cause}")))?,
            None => Frequency::of(&sample)
                .map_or_else(|| refuse("one step does not tell the frequency; give --freq".into()), Ok)?,
        };
        let edges = edges(span, frequency, &units)?;
        let slack = 2.0
            * time::half_step(
                coordinate.dtype,
                units
                    .value(edges[0])
                    .map_or(0.0, Number::as_f64)
                    .abs()
                    .max(units.value(edges[edges.len() - 1]).map_or(0.0, Number::as_f64)),
            );
        let (steps, stray) = stamps(&edges, &sample, (slack * units.unit_nanos()) as i128);
        let date = |instant| time::format_instant(instant, units.calendar);
        if let Some(index) = stray {
            return refuse(format!(
                "{} holds {}, which is not among the steps {frequency} apart from {}; change --global-start or --freq",
                form::file_of(cube, coordinate, index as u64),
                date(sample[index]),
                date(edges[0]),
            ));
        }
        let mut family = vec![(at, steps.clone())];
        let named = coordinate.attrs.text("bounds").map(|name| join_path(split_path(&coordinate.path).0, name));
        let is_bounds =
            |it: &CubeVariable| Some(&it.path) == named.as_ref() && it.shape[..] == [coordinate.shape[0], 2];
        if let Some(at) = cube.variables.iter().position(is_bounds) {
            let own = &cube.variables[at];
            let given = instants(cube, own, &TimeUnits::of(&own.attrs).unwrap_or(units), contents)?;
            // These stand in until each step is written, because not every reader can decode a missing time.
            let bounds = |(step, period): (&Instant, &[Instant])| match (frequency, &given[..], sample.first()) {
                (Frequency::Fixed(_), [low, high, ..], Some(first)) => [step + low - first, step + high - first],
                _ => [period[0], period[1]],
            };
            family.push((at, steps.iter().zip(edges.windows(2)).flat_map(bounds).collect()));
        }
        let ends = [steps[0], steps[steps.len() - 1]].map(date);
        if steps[0] != edges[0] {
            cube.notes.push(format!("the files' steps lie in the middle of each period, so the first is {}", ends[0]));
        }
        template.get_or_insert(Template { dim: dim.to_owned(), steps: steps.len() as u64, frequency, ends });
        encode(cube, &family, units);
        made.extend(family.iter().map(|it| it.0));
    }
    let Some(template) = template else {
        let file = &cube.datasets[0].name;
        return refuse(format!("{file} has no time with readable units on `{dim}`, so its steps cannot be counted"));
    };
    let Cube { datasets, variables, notes, .. } = cube;
    for (at, variable) in variables.iter_mut().enumerate() {
        let Some(axis) = variable.dims.iter().position(|own| own == dim) else { continue };
        variable.shape[axis] = template.steps;
        if made.contains(&at) {
            continue;
        }
        let own = Packing::of(variable.dtype, &variable.attrs);
        if let Some(missing) = own.missing.first().filter(|_| variable.attrs.get("_FillValue").is_none()) {
            variable.fill = variable.dtype.read(&own.dtype.bytes_of(*missing));
            variable.attrs.set("_FillValue", Attribute::number(variable.dtype, variable.fill));
        } else if own.missing.is_empty() && variable.dtype.is_numeric() {
            let to = Packing {
                scale: own.scale,
                offset: own.offset,
                ..combine::common_type(std::slice::from_ref(&own), true)
            };
            if !own.dtype.is_float() {
                notes
                    .push(format!("`{}` has no fill value to mark unwritten steps, so it becomes {to}", variable.path));
            }
            let valid = packing::valid_range(variable.dtype, &variable.attrs);
            variable.store_as(datasets, &to, None);
            packing::set_valid_range(to.dtype, &mut variable.attrs, valid);
        }
        variable.attrs.remove("actual_range");
        let no_strings = (variable.dtype == DataType::String).then(|| Arc::new(Values::Text(Default::default())));
        (variable.segments, variable.values) = (Vec::new(), no_strings);
    }
    Ok(template)
}

fn instants(
    cube: &Cube,
    variable: &CubeVariable,
    units: &TimeUnits,
    contents: &dyn Contents,
) -> Result<Vec<Instant>, GrowError> {
    let (values, packing) = (form::values(cube, variable, contents)?, Packing::of(variable.dtype, &variable.attrs));
    Ok(values.bytes().chunks_exact(variable.dtype.size()).filter_map(|it| units.instant(packing.decode(it)?)).collect())
}

/// The start of each period from the first to the last, and the end of the last.
fn edges(span: &Time, frequency: Frequency, units: &TimeUnits) -> Result<Vec<Instant>, GrowError> {
    let calendar = units.calendar;
    let parse = |flag: &str, text: &Option<String>| {
        let text = text.as_deref().unwrap_or_default();
        let unknown = || {
            format!(
                "{flag}: `{text}` is no date in the {} calendar; write it as 2020-01-30 or 2020-01-30T18:00",
                calendar.name()
            )
        };
        time::parse_instant(text, calendar).map_or_else(|| refuse(unknown()), Ok)
    };
    let (start, end) = (parse("--global-start", &span.global_start)?, parse("--global-end", &span.global_end)?);
    let mut edges = Vec::new();
    while edges.last().is_none_or(|last| *last <= end) {
        let Some(next) = frequency.step(start, edges.len() as i64, calendar) else {
            return refuse("not every month has the day of --global-start; start on the 1st, or use --freq 1ME".into());
        };
        edges.push(next);
        if edges.len() > MOST_STEPS + 1 {
            return refuse(format!("steps of {frequency} make more than {MOST_STEPS} in that span; check --freq"));
        }
    }
    if edges.len() < 2 {
        refuse("--global-end is before the first step; check the two dates".into())
    } else {
        Ok(edges)
    }
}

/// The periods' starts, or their middles if that is where the sample's steps lie; and the first of those steps
/// that is within the span and is no step.
fn stamps(edges: &[Instant], sample: &[Instant], slack: i128) -> (Vec<Instant>, Option<usize>) {
    let stray = |steps: &[Instant]| {
        let is_step = |it: &Instant| {
            steps.get(steps.partition_point(|step| *step < it - slack)).is_some_and(|step| *step <= it + slack)
        };
        sample.iter().position(|it| (edges[0]..edges[edges.len() - 1]).contains(it) && !is_step(it))
    };
    let starts = edges[..edges.len() - 1].to_vec();
    let Some(index) = stray(&starts) else { return (starts, None) };
    let middles: Vec<Instant> = edges.windows(2).map(|period| period[0].midpoint(period[1])).collect();
    if stray(&middles).is_none() { (middles, None) } else { (starts, Some(index)) }
}

/// Gives a coordinate and its bounds these instants: in the sample's units and types if those hold them all.
fn encode(cube: &mut Cube, family: &[(usize, Vec<Instant>)], sample: TimeUnits) {
    let counts = |units: &TimeUnits, dtype: Option<DataType>| -> Option<Vec<Values>> {
        let one = |(at, instants): &(usize, Vec<Instant>)| {
            let dtype = dtype.unwrap_or(Packing::of(cube.variables[*at].dtype, &cube.variables[*at].attrs).dtype);
            let numbers: Option<Vec<Number>> = instants.iter().map(|it| form::count(*it, 0.0, units, dtype)).collect();
            Some(Values::from_numbers(dtype, numbers?))
        };
        family.iter().map(one).collect()
    };
    let finer = TimeUnits::coarsest(sample.epoch, sample.calendar, family.iter().flat_map(|it| &it.1).copied());
    let exact = [(sample, None), (finer, Some(DataType::Int64)), (finer, Some(DataType::Float64))];
    let Some((units, all)) = exact.into_iter().find_map(|(units, dtype)| Some((units, counts(&units, dtype)?))) else {
        return;
    };
    for ((at, _), values) in family.iter().zip(all) {
        let variable = &mut cube.variables[*at];
        if let Values::Fixed(dtype, _) = values {
            variable.dtype = dtype;
        }
        Packing::plain(variable.dtype).write(&mut variable.attrs);
        for stale in ["valid_min", "valid_max", "valid_range", "actual_range"] {
            variable.attrs.remove(stale);
        }
        if variable.attrs.get("units").is_some()
            && TimeUnits::of(&variable.attrs).is_none_or(|own| (own.unit, own.epoch) != (units.unit, units.epoch))
        {
            variable.attrs.set("units", units.text().as_str());
        }
        (variable.fill, variable.segments, variable.values) = (Number::Int(0), Vec::new(), Some(Arc::new(values)));
    }
}
