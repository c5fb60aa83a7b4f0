//! What a plan tells the user: where the recipe could not be followed, and advice on what the recipe forced.

use super::advice::{AdviceKind, advise};
use super::chunks::Job;
use super::{Array, SMALLEST_CHUNK};
use crate::grid::Layout;
use crate::recipe::{ChunkDomain, Length, Lengths, Recipe, Rule};
use crate::size::ByteSize;

/// Remarks on keys that cannot have their usual effect.
pub(super) fn recipe_warnings(arrays: &[Array], recipe: &Recipe) -> Vec<String> {
    let mut warnings = Vec::new();
    for (dim, expected) in recipe.expect.iter().flat_map(Lengths::iter) {
        let axes = arrays.iter().flat_map(|array| &array.axes).filter(|axis| axis.name == dim);
        if let Some(len) = axes.map(|axis| axis.len).max().filter(|len| *len > expected.on(0)) {
            warnings.push(format!("`{dim}` is already {len} long, so it is planned for that and not for {expected}"));
        }
    }
    if recipe.rule == Some(Rule::Zarrio) && recipe.reads.is_some() {
        warnings.push("zarrio's rule does not plan for reads; leave out --rule to plan for them".into());
    }
    warnings
}

impl Job<'_> {
    /// Remarks on this array's layout. The planner's own choices of length are trades, not faults, and get none.
    pub fn warnings(&self, layout: &Layout) -> Vec<String> {
        let Self { array, recipe, grows, .. } = self;
        let mut warnings = Vec::new();
        if self.is_kept_whole() {
            return warnings;
        }
        for (axis, &chunk) in array.axes.iter().zip(&layout.chunks) {
            if let Some(Length::Of(given)) = self.chunk_length(axis).filter(|given| given.on(0) > chunk) {
                warnings.push(format!(
                    "chunks of {given} are longer than `{}`, so they are clipped to {chunk}; if it will grow, say \
                     so with --expect",
                    axis.name
                ));
            }
        }

        let size = ByteSize(array.bytes_in(&layout.chunks));
        let by_formula = recipe.rule == Some(Rule::Zarrio);
        let cause = match recipe.chunk_domain {
            Some(ChunkDomain::Spatial) => "--chunk-domain spatial keeps time whole",
            Some(ChunkDomain::Temporal) => "--chunk-domain temporal keeps space whole",
            None if self.is_for_training() => "a chunk for training is one step",
            None => "--chunking or --shards fixes its lengths",
        };
        let missed =
            |target: &ByteSize| size > *target || (size.0 < target.0 / 2 && size.0 < array.bytes_in(&array.shape()));
        if let Some(target) = recipe.target().filter(missed).filter(|_| !by_formula) {
            let cause = if target.0 < array.element_bytes() { "it holds at least one element" } else { cause };
            warnings.push(format!("a chunk holds {size}, not the target of {target}, because {cause}"));
        }

        let forced = |dim: &String| {
            let given = array.axes.iter().zip(grows).find(|(axis, _)| axis.name == *dim);
            given.is_some_and(|(axis, grows)| !grows && self.chunk_length(axis).is_some())
        };
        let explained = recipe.chunk_domain.is_some() || self.is_for_training();
        for advice in advise(array, layout).into_iter().filter(|advice| advice.dim.as_ref().is_none_or(forced)) {
            warnings.push(match advice.kind {
                // "A little under" a target of 1 MiB is what was asked for.
                AdviceKind::SmallChunks if recipe.target().is_some_and(|it| it.0 >= SMALLEST_CHUNK && !missed(&it)) => {
                    continue;
                }
                AdviceKind::SmallChunks | AdviceKind::LargeChunks if explained && recipe.target().is_none() => {
                    format!("{cause}, so {}", advice.message)
                }
                _ => advice.message,
            });
        }
        warnings
    }
}
