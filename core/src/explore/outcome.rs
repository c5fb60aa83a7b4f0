//! From the keys of the address to everything that the calculator shows.

use std::fmt::Display;

use crate::grid::Layout;
use crate::plan::{self, Array, PlanError, Report, VariableReport};
use crate::recipe::{FLAGS, FlagGroup, Recipe};
use crate::size::ByteSize;

use super::{Machine, Query, description};

/// Keys that change what is shown but not the plan.
pub const VIEW_KEYS: [&str; 5] = ["lit", "export", "input", "output", "exact"];
/// The machine that is assumed until the user describes theirs.
pub const USUAL_MACHINE: Machine = Machine { memory: 8 << 30, threads: 8 };
/// More than any real array has. It bounds the size of the page.
const MAX_AXES: usize = 32;

/// Messages, each with the key that it is about. The empty key stands for the whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Faults(Vec<(String, String)>);

impl Faults {
    /// Adds a message about `key`.
    pub fn add(&mut self, key: &str, message: impl Display) {
        self.0.push((key.to_owned(), message.to_string()));
    }

    /// The first message about `key`.
    pub fn about(&self, key: &str) -> Option<String> {
        self.0.iter().find(|fault| fault.0 == key).map(|fault| fault.1.clone())
    }

    /// The first message of all.
    pub fn first(&self) -> Option<&str> {
        self.0.first().map(|fault| fault.1.as_str())
    }

    /// The value of `key`, if it has one that `parse` accepts.
    pub fn read<T, E: Display>(
        &mut self,
        query: &Query,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<T> {
        let text = Some(query.get(key).trim()).filter(|text| !text.is_empty())?;
        parse(text).map_err(|fault| self.add(key, fault)).ok()
    }
}

/// A plan, with its figures.
#[derive(Debug)]
pub struct Outcome {
    /// What the flags among the keys ask for.
    pub recipe: Recipe,
    /// The machine that will convert.
    pub machine: Machine,
    /// The array that is shown.
    pub array: Array,
    /// The layouts of all arrays that were planned with it.
    pub layouts: Vec<Layout>,
    /// The figures of all those arrays.
    pub report: Report,
}

/// An outcome is made once for each state, so comparing addresses spares comparing its contents at every keystroke.
impl PartialEq for Outcome {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Outcome {
    /// Plans the array that `query` describes or, if there are `known` arrays, all of those.
    pub fn new(query: &Query, known: Option<&[Array]>) -> Result<Self, Faults> {
        let mut faults = Faults::default();
        let typed = if known.is_none() { description::array(query, &mut faults) } else { None };
        let (recipe, machine) = (recipe(query, &mut faults), machine(query, &mut faults));
        let arrays = known.unwrap_or(typed.as_slice());
        let at = arrays.iter().position(|array| array.name == query.get("variable")).unwrap_or(0);
        if arrays.get(at).is_some_and(|array| array.axes.len() > MAX_AXES) {
            faults.add("dims", format!("there may be at most {MAX_AXES} dimensions"));
        }
        let Some(array) = arrays.get(at).filter(|_| faults.0.is_empty()) else { return Err(faults) };
        let planned = plan::plan(arrays, &recipe).and_then(|plan| {
            Ok(Self {
                report: Report::new(arrays, &recipe, &plan)?,
                array: array.clone(),
                layouts: plan.layouts,
                recipe,
                machine,
            })
        });
        planned.map_err(|fault| {
            faults.add(key_of(&fault), fault);
            faults
        })
    }

    /// The figures of the array that is shown.
    pub fn shown(&self) -> &VariableReport {
        &self.report.variables[&self.array.name]
    }

    /// The shape that it was planned for.
    pub fn shape(&self) -> &[u64] {
        self.shown().expected_shape.as_ref().unwrap_or(&self.shown().shape)
    }
}

fn key_of(fault: &PlanError) -> &'static str {
    match fault {
        PlanError::UnknownDimension { flag, .. } => flag,
        PlanError::NoStep { .. } | PlanError::WrongUnit { .. } => "read",
        PlanError::ShardsInV2 | PlanError::ShardNotMultiple { .. } => "shards",
        PlanError::TooLarge { .. } => "dims",
        _ => "",
    }
}

/// The recipe that the flags in `query` give. The faults of reads go under `read-0`, `read-1` and so on.
fn recipe(query: &Query, faults: &mut Faults) -> Recipe {
    let mut recipe = Recipe::default();
    let is_ours =
        |key| description::KEYS.contains(&key) || VIEW_KEYS.contains(&key) || ["memory", "threads"].contains(&key);
    let mut reads = 0;
    for (key, value) in query.iter().filter(|(key, _)| !is_ours(*key)) {
        let place = if key == "read" { format!("read-{reads}") } else { key.to_owned() };
        reads += usize::from(key == "read");
        let group = FLAGS.iter().find(|flag| flag.name == key).map(|flag| flag.group);
        if matches!(group, Some(FlagGroup::Template | FlagGroup::Append)) {
            faults.add(key, format!("`{key}` is not a flag of `zarrplan convert`; empty this field"));
        } else if group.is_some() && key.starts_with("packing") {
            faults.add(key, "the calculator does not pack; empty this field and choose the packed type instead");
        } else if !value.trim().is_empty() {
            recipe.set(key, value).unwrap_or_else(|fault| faults.add(&place, fault));
        }
    }
    recipe
}

fn machine(query: &Query, faults: &mut Faults) -> Machine {
    let memory = faults.read(query, "memory", str::parse::<ByteSize>);
    let threads = faults.read(query, "threads", |text| {
        text.parse().ok().filter(|threads| (1..=4096).contains(threads)).ok_or("give a whole number from 1 to 4096")
    });
    Machine {
        memory: memory.map_or(USUAL_MACHINE.memory, |it| it.0),
        threads: threads.unwrap_or(USUAL_MACHINE.threads),
    }
}
