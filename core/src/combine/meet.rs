//! Sets one coordinate against another by the rules of joining: a store's, and that of what is to be written to it.

use super::axes::GRID_TOLERANCE;
use super::keys::{Keys, Variant};
use super::placement::{self, Placement};
use super::{CombineError, Contents, Holder, Inputs, Lent, Options};
use crate::dataset::{Dataset, Format, Variable};
use crate::filter::Decoder;
use crate::read::{Cells, ReadError};

/// Where a new step lies among the old ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// It is the old step of this index.
    At(u64),
    /// It is past them all, after this many other new steps.
    After(u64),
    Between,
    Before,
    /// It repeats another new step, which is kept instead.
    Dropped,
}

/// An old and a new coordinate, decoded so that they compare.
pub(crate) struct Meeting<'a> {
    datasets: [Dataset; 2],
    options: &'a Options,
    keys: Keys,
}

/// Both sides come with their values.
struct Loaded;

impl Contents for Loaded {
    fn lend(&self, (dataset, variable): (&Dataset, &Variable), work: &mut Lent<'_>) -> Result<(), ReadError> {
        let cells = Cells::new(dataset, variable);
        work(&cells, &mut |cell, out| cells.decode(cell, &[], &mut Decoder::default(), out))
    }
}

impl<'a> Meeting<'a> {
    /// `sides` are the old and the new coordinate, with their values and what messages call their owners.
    pub fn new(sides: [(&str, Variable); 2], options: &'a Options) -> Result<Self, CombineError> {
        let datasets = sides.map(|(name, variable)| Dataset {
            name: name.to_owned(),
            format: Format::Manifest,
            files: Vec::new(),
            root: String::new(),
            groups: Vec::new(),
            variables: vec![variable],
            notes: Vec::new(),
        });
        let holders = [0, 1].map(|dataset| Holder { dataset, variable: 0 });
        let keys = Keys::read(&Inputs::new(&datasets, &[0, 1], options, &Loaded), &holders)?;
        Ok(Self { datasets, options, keys })
    }

    fn variant(&self, side: usize) -> usize {
        self.keys.variant_of[side].unwrap_or(0)
    }

    /// Whether the two are one grid. Times must agree exactly.
    pub fn is_same(&self, is_time: bool) -> bool {
        self.keys.first_different(if is_time || self.keys.are_strings() { 0.0 } else { GRID_TOLERANCE }).is_none()
    }

    /// Whether each side rises strictly, as records such as observations need not.
    pub fn both_rise(&self) -> bool {
        self.keys.variants.iter().all(Variant::rises)
    }

    /// Whether no new step is earlier than any old one.
    pub fn follows(&self) -> bool {
        let [old, new] = [0, 1].map(|side| self.keys.variants[self.variant(side)].keys());
        let ends = old.max_by(|a, b| a.order(b)).zip(new.min_by(|a, b| a.order(b)));
        ends.is_none_or(|(last, first)| last.order(&first).is_le())
    }

    /// The place of each new step.
    pub fn places(&self, may_fall: bool) -> Result<Vec<Place>, CombineError> {
        let inputs = Inputs::new(&self.datasets, &[0, 1], self.options, &Loaded);
        let placement = Placement::union(&inputs, &self.keys, may_fall)?;
        let steps = |side| {
            let runs = placement.runs(side).unwrap_or_default().iter();
            runs.flat_map(|run| (0..run.len).map(|at| (run.source_start + at, run.start + at)))
        };
        let mut old = vec![None; placement.len as usize];
        steps(0).for_each(|(index, position)| old[position as usize] = Some(index));
        let (first, end) = placement.hull(0).unwrap_or((0, 0));
        let mut places = vec![Place::Dropped; self.keys.variants[self.variant(1)].len()];
        for (index, position) in steps(1) {
            places[index as usize] = match old[position as usize] {
                Some(at) => Place::At(at),
                None if position >= end => Place::After(position - end),
                None if position < first => Place::Before,
                None => Place::Between,
            };
        }
        Ok(places)
    }

    /// A note on the gaps among the last few old steps and the new ones that these `places` put after them.
    pub fn gap_note(&self, places: &[Place]) -> Option<String> {
        let [old, new] = [0, 1].map(|side| &self.keys.variants[self.variant(side)]);
        let tail = Vec::from_iter((old.len().saturating_sub(4)..old.len()).map(|index| old.key(index)));
        let added = new.keys().zip(places).filter(|it| matches!(it.1, Place::After(_))).map(|it| it.0);
        let mut steps: Vec<_> = tail.last().copied().into_iter().chain(added).collect();
        steps.sort_by(|a, b| a.order(b));
        // The old steps give the usual distance, if they are regular enough to have no gap of their own.
        if placement::gap_note(tail.iter().copied(), &self.keys).is_none() {
            steps.splice(..tail.len().min(1), tail);
        }
        placement::gap_note(steps.iter().copied(), &self.keys)
    }

    /// A new step as users know it.
    pub fn show(&self, index: usize) -> String {
        self.keys.show(&self.keys.variants[self.variant(1)].key(index))
    }

    /// The old and the new coordinate in brief.
    pub fn show_both(&self) -> [String; 2] {
        [0, 1].map(|side| self.keys.show_against(self.variant(side), self.variant(1 - side)))
    }
}
