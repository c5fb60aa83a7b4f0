//! Merges every input's steps on one dimension into a single run of positions.

use super::keys::{Key, Keys};
use super::{CombineError, Inputs, OnOverlap};

/// Consecutive steps of an input that stay consecutive in the cube.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Run {
    pub start: u64,
    pub source_start: u64,
    pub len: u64,
}

/// Where each input lies on one dimension.
pub(super) struct Placement {
    pub len: u64,
    /// Per dataset, its own length and its runs, or `None` if it lacks the dimension.
    pub of: Vec<Option<(u64, Vec<Run>)>>,
    /// The key at each position, where keys made the placement.
    pub steps: Vec<Key>,
}

impl Placement {
    /// Inputs of these lengths at these starts, each in one piece.
    pub fn blocks(blocks: impl IntoIterator<Item = Option<(u64, u64)>>) -> Self {
        let block = |(start, len)| (len, vec![Run { start, source_start: 0, len }]);
        let of: Vec<_> = blocks.into_iter().map(|it| it.map(block)).collect();
        let len = of.iter().flatten().map(|(len, runs)| runs[0].start + len).max().unwrap_or(0);
        Self { len, of, steps: Vec::new() }
    }

    /// Every input at the start, since all have the same keys.
    pub fn shared(keys: &Keys) -> Self {
        let blocks = keys.variant_of.iter().map(|variant| variant.map(|it| (0, keys.variants[it].len() as u64)));
        Self { steps: keys.variants[0].clone(), ..Self::blocks(blocks) }
    }

    /// The sorted union of all keys: rising, or falling if `may_fall` and no input's rise.
    pub fn union(inputs: &Inputs<'_>, keys: &Keys, may_fall: bool) -> Result<Self, CombineError> {
        let bad = |variant: usize, index, problem: String| CombineError::BadStep {
            file: inputs.name(keys.owners[variant]),
            variable: keys.path.clone(),
            index,
            problem,
        };
        let mut all = Vec::new();
        for (variant, own) in keys.variants.iter().enumerate() {
            if let Some(index) = own.iter().position(|key| key.value.is_nan()) {
                return Err(bad(variant, index, "is a fill value or cannot be decoded".to_owned()));
            }
            all.extend((0..own.len()).map(|index| (variant, index)));
        }
        let key = |&(variant, index): &(usize, usize)| &keys.variants[variant][index];
        all.sort_by(|a, b| key(a).order(key(b)));
        let mut directions =
            keys.variants.iter().filter(|own| own.len() > 1).map(|own| own[0].order(&own[1])).peekable();
        let falling = may_fall && directions.peek().is_some() && directions.all(std::cmp::Ordering::is_gt);

        let mut steps: Vec<Key> = Vec::new();
        let mut positions: Vec<Vec<Option<u64>>> = keys.variants.iter().map(|own| vec![None; own.len()]).collect();
        let mut latest: Vec<Option<(usize, usize)>> = vec![None; keys.variants.len()];
        for entry @ &(variant, index) in &all {
            if !steps.last().is_some_and(|last| last.same(key(entry))) {
                steps.push(*key(entry));
            }
            if let Some((_, earlier)) = latest[variant].filter(|(count, _)| *count == steps.len()) {
                match inputs.options.on_overlap {
                    OnOverlap::First => continue,
                    OnOverlap::Last => positions[variant][earlier] = None,
                    OnOverlap::Error => {
                        let step = keys.show(key(entry));
                        let problem = format!("repeats step {earlier}, {step} (--on-overlap first or last keeps one)");
                        return Err(bad(variant, index, problem));
                    }
                }
            }
            latest[variant] = Some((steps.len(), index));
            positions[variant][index] = Some(steps.len() as u64 - 1);
        }
        let len = steps.len() as u64;
        if falling {
            steps.reverse();
            positions.iter_mut().flatten().flatten().for_each(|position| *position = len - 1 - *position);
        }
        let placed: Vec<_> = positions.iter().map(|own| (own.len() as u64, runs(own))).collect();
        Ok(Self {
            len,
            of: keys.variant_of.iter().map(|it| it.map(|variant| placed[variant].clone())).collect(),
            steps,
        })
    }

    pub fn runs(&self, dataset: usize) -> Option<&[Run]> {
        self.of[dataset].as_ref().map(|(_, runs)| &runs[..])
    }

    /// The first position of a dataset, and the one past its last.
    pub fn hull(&self, dataset: usize) -> Option<(u64, u64)> {
        let runs = self.runs(dataset)?.iter();
        runs.map(|run| (run.start, run.start + run.len)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    /// A note on the [`gaps`] between steps.
    pub fn gap_note(&self, keys: &Keys) -> Option<String> {
        let distances: Vec<f64> = self.steps.windows(2).map(|pair| pair[1].distance(&pair[0])).collect();
        let mut gaps = gaps(&distances);
        let (from, to) = gaps.next().map(|at| (keys.show(&self.steps[at]), keys.show(&self.steps[at + 1])))?;
        let others = Some(gaps.count()).filter(|count| *count > 0).map(|count| format!(", and {count} more"));
        Some(format!(
            "`{}` has a gap between {from} and {to}{}; is a file missing?",
            keys.path,
            others.unwrap_or_default()
        ))
    }
}

/// The positions of the `distances` that are half again as long as the usual one.
pub fn gaps(distances: &[f64]) -> impl Iterator<Item = usize> {
    let mut sorted = distances.to_vec();
    let usual = sorted.len().checked_sub(1).map(|last| *sorted.select_nth_unstable_by(last / 2, f64::total_cmp).1);
    (0..distances.len()).filter(move |&at| usual.is_some_and(|usual| distances[at] > 1.5 * usual))
}

/// The runs of steps that have these positions, or none.
pub(crate) fn runs(positions: &[Option<u64>]) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for (source_start, start) in (0..).zip(positions).filter_map(|(index, position)| Some((index, (*position)?))) {
        match runs.last_mut() {
            Some(run) if run.start + run.len == start && run.source_start + run.len == source_start => run.len += 1,
            _ => runs.push(Run { start, source_start, len: 1 }),
        }
    }
    runs.shrink_to_fit();
    runs
}
