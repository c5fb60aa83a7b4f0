//! What an append or a region write comes to, in steps, objects and bytes.

use serde::Serialize;
use zarrplan_core::grid;
use zarrplan_core::grow::steps;

use super::Part;
use super::rewrite::Rewrite;
use super::store::Grown;

/// What a run does to one store.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Change {
    /// The store.
    pub store: String,
    /// The dimension that was written along.
    pub dim: String,
    /// Its length afterwards.
    pub steps: u64,
    /// Steps added at its end.
    pub steps_added: u64,
    /// Steps that it had, and that are filled in or replaced.
    pub steps_written: u64,
    /// Steps that the inputs hold and that stay as they are.
    pub steps_skipped: u64,
    /// Objects written.
    pub objects: u64,
    /// Decoded bytes taken from the inputs.
    pub bytes: u64,
    /// Objects that exist and are replaced, in part with what they held.
    pub rewritten_objects: u64,
    /// Their stored bytes.
    pub rewritten_bytes: u64,
}

/// What a run did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// How many inputs were read.
    pub inputs: usize,
    /// How many were not opened, because they are in every store already.
    pub known_inputs: usize,
    /// One for each store.
    pub stores: Vec<Change>,
}

/// What the phases of a run come to.
pub(super) struct Tally {
    /// Per store, the steps that it had which the inputs hold, and those of them that are written.
    steps: Vec<[steps::Steps; 2]>,
    /// The bytes that were compared.
    pub compared: u64,
}

impl Tally {
    pub fn new(stores: &[Grown]) -> Self {
        Self { steps: vec![Default::default(); stores.len()], compared: 0 }
    }

    pub fn add(&mut self, offered: &[Part], written: &[Part], rewrite: &Rewrite, changes: &mut [Change]) {
        for (kind, parts) in [offered, written].into_iter().enumerate() {
            for (Part { store, fitted }, axis) in parts.iter().filter_map(|part| Some((part, part.fitted.axis?))) {
                let steps = &mut self.steps[*store][kind];
                *steps = steps::union(fitted.overlap().iter().map(|it| it.axes[axis].range()).chain(steps.clone()));
            }
        }
        for (Part { store, fitted }, cost) in written.iter().zip(&rewrite.costs) {
            let (change, variable) = (&mut changes[*store], &fitted.variable);
            let [offered, written] = self.steps[*store].each_ref().map(|it| steps::count(it));
            (change.steps_written, change.steps_skipped) = (written, offered - written);
            if let Some(axis) = fitted.axis {
                change.steps = change.steps.max(variable.shape[axis]);
                change.steps_added = change.steps_added.max(variable.shape[axis] - fitted.before[axis]);
            }
            let cells: u64 = variable.segments.iter().map(|it| grid::volume(&grid::extent(&it.region()))).sum();
            change.bytes += cells * variable.dtype.size() as u64;
            change.objects += cost.objects;
            change.rewritten_objects += cost.rewritten_objects;
            change.rewritten_bytes += cost.rewritten_bytes;
        }
    }
}
