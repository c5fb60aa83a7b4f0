//! How far the parts of a conversion have come, and its publishing once all are done.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use zarrplan_core::grid;

use super::plan::{self, SharedPlan};
use super::{scratch, unchanged};
use crate::convert::Writer;
use crate::convert::frozen::{Frozen, FrozenArray};
use crate::engine::Engine;
use crate::inputs;
use crate::output::guard::{self, Holds};
use crate::output::journal::Journal;
use crate::output::{self, Output, Request};
use crate::storage::{self, Storage, Store};

/// The state of each part.
#[derive(Debug, serde::Serialize)]
pub struct Standing {
    /// How many parts there are.
    pub count: usize,
    /// The parts that have written all their objects.
    pub done: Vec<usize>,
    /// The others.
    pub pending: Vec<usize>,
    /// With two stages, the parts whose share of the first is not in scratch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spill_pending: Option<Vec<usize>>,
}

impl Standing {
    /// Reads the journals and the scratch of `plan`.
    pub fn of(plan: &SharedPlan, storage: &Storage, work: &Store) -> Result<Self> {
        let names = Journal::files(work)?;
        let (journal, count) = (plan.journal().with_files(work, &names)?, plan.parts.count());
        // A part with nothing to write must still have run, or it would come late to a store that is gone.
        let is_done = |part: &usize| {
            names.binary_search(&plan::journal_name(*part)).is_ok()
                && plan.parts.writes[*part].iter().all(|share| {
                    let array = &plan.frozen.arrays[share.array];
                    let objects = share.objects(&array.shape, array.layout.object());
                    objects.into_iter().all(|range| journal.remaining(share.array, range).is_empty())
                })
        };
        let (done, pending) = (0..count).partition(is_done);
        let unspilled = || {
            let present = plan.scratch(storage, work)?.children("")?;
            let is_missing = |part: &usize| present.binary_search(&scratch::name(*part)).is_err();
            anyhow::Ok((0..count).filter(|part| !plan.parts.spills[*part].is_empty()).filter(is_missing).collect())
        };
        let standing =
            Self { count, done, pending, spill_pending: plan.parts.is_staged().then(unspilled).transpose()? };
        let is_whole = |(at, array): (usize, &FrozenArray)| journal.count(at) == array.objects();
        ensure!(
            !standing.pending.is_empty() || plan.frozen.arrays.iter().enumerate().all(is_whole),
            "the parts of {} do not cover it; {}",
            work.root(),
            plan::PLAN_AGAIN
        );
        Ok(standing)
    }
}

/// Sorted numbers as `sbatch --array` takes them.
///
/// ```
/// assert_eq!(zarrplan::cluster::numbers(&[0, 3, 4, 5, 9]), "0,3-5,9");
/// ```
pub fn numbers(parts: &[usize]) -> String {
    let mut ranges = Vec::new();
    parts.iter().for_each(|&part| grid::push_range(&mut ranges, part as u64..part as u64 + 1));
    let text = |it: &std::ops::Range<u64>| match it.end - it.start {
        1 => it.start.to_string(),
        _ => format!("{}-{}", it.start, it.end - 1),
    };
    ranges.iter().map(text).collect::<Vec<_>>().join(",")
}

/// Publishes the store at `location` if every part is done, and gives notes for the user.
/// `None` if it was complete already.
pub fn finish(engine: Engine<'_>, location: &str) -> Result<Option<Vec<String>>> {
    let storage = engine.storage;
    let (place, work) = (storage.store(location)?, output::work_of(storage, location)?);
    let (name, holds) = (place.root(), guard::look(&place)?);
    match (Frozen::read(&work)?, &holds) {
        (None, Holds::Store) => return Ok(None),
        (None, Holds::Nothing | Holds::Other(_)) => bail!("no part has written to {name}; check the path"),
        _ => {}
    }
    // Only parts that were given --overwrite can have begun a successor.
    let request = Request { location: location.to_owned(), overwrite: work.root() != name, explicit: true };
    let mut output = Output::check(storage, &request)?;
    output.lock()?;
    let Some(plan) = SharedPlan::read(&output.work)? else {
        bail!("{name} is not being written in parts; run the same `zarrplan convert` again to complete it")
    };
    let Standing { count, pending, .. } = Standing::of(&plan, storage, &output.work)?;
    match (pending.len(), numbers(&pending)) {
        (0, _) => {}
        (1, part) => bail!("{name} is not published, as part {part} of {count} is not done; run it, and finish again"),
        (_, parts) => {
            bail!("{name} is not published, as parts {parts} of {count} are not done; run them, and finish again")
        }
    }
    let snapshot = plan.snapshot(engine, &output.work, None)?;
    unchanged::check_all(engine, snapshot.unsigned())?;
    output.check_inputs(&snapshot.cube.datasets)?;

    // A live archive gains files while its parts run. Inputs that cannot be listed any more have gained none.
    let known: HashSet<&str> = snapshot.cube.datasets.iter().map(|it| it.name.as_str()).collect();
    let mut later = inputs::expand(&plan.inputs, storage, &mut Vec::new()).unwrap_or_default();
    later
        .retain(|it| inputs::has_data_ending(it) && storage::absolute(it).is_ok_and(|it| !known.contains(it.as_str())));
    let note = |first| match later.len() {
        1 => format!("{first} came after the parts were planned, and is not in the store"),
        count => format!("{first} and {} more came after the parts were planned, and are not in the store", count - 1),
    };

    let writer = Writer { frozen: &plan.frozen, format: plan.format, store: &output.work };
    let journal = plan.journal().with_stored(&output.work)?;
    if let Some(key) = writer.lost_object(&journal)? {
        bail!("{name} is not published, as {key} was written and is gone; delete the store, and run the parts again");
    }
    plan.clear_scratch(storage, &output.work)?;
    let documents = writer.conclude(&snapshot.cube)?;
    output.publish(&documents, engine.resources.requests_for(location))?;
    Ok(Some(Vec::from_iter(later.first().map(note))))
}
