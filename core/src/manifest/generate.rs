//! Expands `gen`: one key and reference for each combination of the dimensions' values.

use indexmap::IndexMap;
use serde::Deserialize;

use super::builder::Builder;
use super::template::{Named, Template, Value};
use super::{Problem, limits};
use crate::dataset::ChunkRef;
use crate::grid;

#[derive(Deserialize)]
struct Generator {
    key: String,
    url: String,
    offset: Option<Item>,
    length: Option<Item>,
    dimensions: IndexMap<String, Dimension>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a whole number")]
enum Item {
    Int(i64),
    Text(String),
}

impl Item {
    fn value(&self) -> Value<'_> {
        match self {
            Self::Int(int) => Value::Int(*int),
            Self::Text(text) => Value::Text(text.into()),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a dimension must be a list, or a range with `stop`")]
enum Dimension {
    List(Vec<Item>),
    Range { start: Option<i64>, stop: i64, step: Option<std::num::NonZeroI64> },
}

impl Dimension {
    fn len(&self) -> u64 {
        match *self {
            Self::List(ref items) => items.len() as u64,
            Self::Range { start, stop, step } => {
                let (start, step) = (start.unwrap_or(0), step.map_or(1, i64::from));
                if (stop > start) == (step > 0) { stop.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 }
            }
        }
    }

    fn value(&self, at: u64) -> Value<'_> {
        match *self {
            Self::List(ref items) => items[at as usize].value(),
            // The result lies between `start` and `stop` even where the product alone does not fit.
            Self::Range { start, step, .. } => {
                Value::Int(start.unwrap_or(0).wrapping_add(step.map_or(1, i64::from).wrapping_mul(at as i64)))
            }
        }
    }
}

/// Adds the references that `text`, the value of `gen`, stands for, calling `tick` after each.
pub(super) fn expand(text: &str, named: &Named, builder: &mut Builder, tick: &dyn Fn()) -> Result<(), Problem> {
    let generators: Vec<Generator> =
        serde_json::from_str(text).map_err(|error| Problem::Invalid(format!("`gen` is not valid: {error}")))?;
    let counts = generators.iter().map(|generator| grid::volume(&generator.shape()));
    limits::check_references(counts.fold(builder.references(), u64::saturating_add))?;
    generators.iter().try_for_each(|generator| generator.expand(named, builder, tick))
}

impl Generator {
    fn shape(&self) -> Vec<u64> {
        self.dimensions.values().map(Dimension::len).collect()
    }

    fn expand(&self, named: &Named, builder: &mut Builder, tick: &dyn Fn()) -> Result<(), Problem> {
        let mut texts = vec![self.key.clone(), self.url.clone()];
        texts.extend([&self.offset, &self.length].into_iter().flatten().map(|item| item.value().to_string()));
        if texts.len() == 3 {
            return Err(Problem::Invalid(format!("the `gen` of `{}` needs both `offset` and `length`", self.key)));
        }
        let parsed = texts.iter().map(|text| Template::parse(text, named).map_err(|it| Problem::template(text, it)));
        let templates = parsed.collect::<Result<Vec<_>, _>>()?;
        let mut rendered = vec![String::new(); texts.len()];
        let mut scope = Vec::new();
        for index in grid::indices(&grid::whole(&self.shape())) {
            scope.clear();
            scope.extend(self.dimensions.iter().zip(index).map(|((name, it), at)| (name.as_str(), it.value(at))));
            for ((template, out), text) in templates.iter().zip(&mut rendered).zip(&texts) {
                template.render(&scope, out).map_err(|cause| Problem::template(text, cause))?;
            }
            let count = |at: usize| {
                let cause = || format!("it gives `{}`, which is not a count of bytes", rendered[at]);
                let count = rendered[at].trim().parse().ok().filter(|&count| count < ChunkRef::WHOLE_FILE);
                count.ok_or_else(|| Problem::template(&texts[at], cause()))
            };
            let (offset, len) = if texts.len() == 4 { (count(2)?, count(3)?) } else { (0, ChunkRef::WHOLE_FILE) };
            let chunk = builder.range(rendered[1].as_bytes(), offset, len)?;
            builder.add(&rendered[0], chunk)?;
            tick();
        }
        Ok(())
    }
}
