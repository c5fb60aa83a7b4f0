//! One part's work: its share of the first stage, if there is one, and then its objects.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result};
use zarrplan_core::cube::{Cube, CubeVariable};
use zarrplan_core::dataset::Dataset;
use zarrplan_core::grid::{self, Region};
use zarrplan_core::schedule::parts::{self, Share};
use zarrplan_core::schedule::{Job, Schedule, Target};
use zarrplan_core::zarr::metadata::WORK_FOLDER;

use super::plan::{self, SharedPlan};
use super::scratch::{self, Filler};
use super::{Order, unchanged, unless_held};
use crate::convert::frozen::FrozenArray;
use crate::convert::{Totals, Writer};
use crate::engine::{Engine, Sink};
use crate::interrupt;
use crate::output::journal;
use crate::resources::Resources;
use crate::storage::{self, Lock, Store};

/// Runs the work that it is given, and may show the count that the work raises to a total.
pub type Show<'a> = &'a dyn Fn(u64, &mut dyn FnMut(&AtomicU64) -> Result<()>) -> Result<()>;

/// What one run of a part did.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Done {
    /// The decoded bytes that it copied to scratch.
    pub spill_bytes: u64,
    /// The decoded bytes that it wrote to the store.
    pub bytes: u64,
    /// The objects that hold them.
    pub objects: u64,
    /// Their size.
    pub stored_bytes: u64,
    /// Its objects that an earlier run had written.
    pub resumed_objects: u64,
}

/// A part that holds its lock and has read the plan.
pub struct Worker<'a> {
    order: Order<'a>,
    number: usize,
    show: Show<'a>,
    work: Store,
    lock: Box<dyn Lock>,
    plan: SharedPlan,
    /// What it has done so far.
    pub done: Done,
}

pub(super) fn jobs(work: &[(CubeVariable, Target)]) -> Vec<Job<'_>> {
    work.iter().map(|(variable, target)| Job { variable, targets: vec![target.clone()] }).collect()
}

impl<'a> Worker<'a> {
    /// Becomes part `number`, after any other run of that part has ended. Freezes the plan if there is none.
    pub fn start(order: Order<'a>, number: usize, show: Show<'a>) -> Result<Self> {
        let (work, key) = (SharedPlan::await_or_make(order)?, plan::lock_key(number));
        let lock = order.wait_for("another run of this part to end", || unless_held(work.lock(&key, false)))?;
        let plan = SharedPlan::read(&work)?.with_context(|| {
            // Taking the lock may have made folders in a store that is complete by now.
            _ = work.delete(&key);
            _ = work.local_path().map(|root| [root.join(WORK_FOLDER), root.to_owned()].map(std::fs::remove_dir));
            "the store was finished or planned again while this part started; see `zarrplan status`"
        })?;
        plan.check(order)?;
        interrupt::catch()?;
        Ok(Self { order, number, show, work, lock, plan, done: Done::default() })
    }

    /// The cube, with only the sources of the `wanted` boxes of some arrays. Refuses if their files have changed.
    fn sources(&self, wanted: &[(usize, Region)]) -> Result<Cube> {
        let mut snapshot = self.plan.snapshot(self.order.engine, &self.work, Some(wanted))?;
        snapshot.restore_secrets(self.order)?;
        let Cube { datasets, variables, .. } = &mut snapshot.cube;
        wanted.iter().for_each(|(array, region)| variables[*array] = parts::restricted(&variables[*array], region));
        let files = wanted.iter().flat_map(|(array, region)| unchanged::files_of(datasets, &variables[*array], region));
        unchanged::check(self.order.engine, files.collect(), false)?;
        Ok(snapshot.cube)
    }

    /// Copies this part's share of the staged arrays to scratch.
    pub fn spill(&mut self) -> Result<()> {
        self.ensure_spilled(BTreeSet::from_iter(
            Some(self.number).filter(|&own| !self.plan.parts.spills[own].is_empty()),
        ))
    }

    /// Writes this part's objects, first copying to scratch whatever they need that nobody else has or is copying.
    pub fn write(&mut self) -> Result<()> {
        let name = plan::journal_name(self.number);
        let mut journal = self.plan.journal().with_files(&self.work, &[journal::WHOLE.to_owned(), name.clone()])?;
        let nothing = |array: &FrozenArray| Target { layout: array.layout.clone(), objects: Vec::new() };
        let mut targets: Vec<Target> = self.plan.frozen.arrays.iter().map(nothing).collect();
        let (mut direct, mut staged) = (Vec::new(), Vec::new());
        for share @ &Share { array, .. } in &self.plan.parts.writes[self.number] {
            let (shape, target) = (&self.plan.frozen.arrays[array].shape, &mut targets[array]);
            let (region, objects) =
                (share.region(shape, target.layout.object()), share.objects(shape, target.layout.object()));
            target.objects = objects.into_iter().flat_map(|it| journal.remaining(array, it)).collect();
            self.done.resumed_objects += grid::volume(&grid::extent(&share.indices)) - target.object_count();
            if self.plan.parts.cells[array].is_none() {
                direct.push((array, region));
            } else if target.object_count() > 0 {
                staged.push((array, region));
            }
        }
        let Cube { mut datasets, mut variables, .. } = self.sources(&direct)?;

        let holders = staged.iter().flat_map(|(array, region)| scratch::holders(&self.plan.parts, *array, region));
        self.ensure_spilled(holders.map(|(part, _)| part).collect())?;
        let (engine, parts) = (self.order.engine, &self.plan.parts);
        for (array, region) in staged {
            let (scratch, cell) =
                (self.plan.scratch(engine.storage, &self.work)?, parts.cells[array].as_deref().unwrap_or_default());
            let (refs, files) = scratch::locate(engine, &scratch, parts, (array, cell), &region)?;
            variables[array] = scratch::as_source(&variables[array], cell, &region, refs, files, &mut datasets);
        }

        let work: Vec<_> = variables.into_iter().zip(targets).collect();
        let jobs = jobs(&work);
        let schedule = engine.schedule(&datasets, &jobs, self.work.root())?;
        let writer = Writer { frozen: &self.plan.frozen, format: self.plan.format, store: &self.work };
        let Totals { objects, stored_bytes } =
            writer.write(&jobs, &mut journal, &name, |sink| self.run(engine, &datasets, &jobs, &schedule, sink))?;
        self.work.flush()?;
        self.lock.check()?;
        journal.save(&self.work, &name)?;
        self.done = Done { objects, stored_bytes, bytes: schedule.written_bytes(), ..self.done };
        Ok(())
    }

    fn run(
        &self,
        engine: Engine<'_>,
        datasets: &[Dataset],
        jobs: &[Job<'_>],
        schedule: &Schedule,
        sink: &dyn Sink,
    ) -> Result<()> {
        let total = schedule.passes.iter().map(|pass| pass.bytes).sum();
        (self.show)(total, &mut |progress| engine.run(datasets, jobs, schedule, sink, progress))
    }

    /// Returns once the files of these parts are in scratch, having made those that no other process is making.
    fn ensure_spilled(&mut self, mut missing: BTreeSet<usize>) -> Result<()> {
        if missing.is_empty() {
            return Ok(());
        }
        let (order, scratch) = (self.order, self.plan.scratch(self.order.engine.storage, &self.work)?);
        let forget_present = |missing: &mut BTreeSet<usize>| {
            let present = scratch.children("")?;
            missing.retain(|part| present.binary_search(&scratch::name(*part)).is_err());
            anyhow::Ok(())
        };
        order.wait_for("other parts to end their first stage", || {
            forget_present(&mut missing)?;
            // Each starts with its own, so parts that run together keep out of each other's way.
            let turns: Vec<usize> = missing.range(self.number..).chain(missing.range(..self.number)).copied().collect();
            for part in turns {
                let key = plan::key(&format!("spill-{part}.lock"));
                let lock = if missing.contains(&part) { unless_held(self.work.lock(&key, false))? } else { None };
                if lock.is_some() {
                    forget_present(&mut missing)?;
                    if missing.remove(&part) {
                        self.done.spill_bytes += self.fill(&scratch, part)?;
                    }
                }
            }
            Ok(missing.is_empty().then_some(()))
        })
    }

    /// Writes the file of `part`, and tells its decoded bytes.
    fn fill(&self, scratch: &Store, part: usize) -> Result<u64> {
        let (parts, resources) = (&self.plan.parts, self.order.engine.resources);
        let shares = &parts.spills[part];
        let region = |it: &Share| {
            let cell = parts.cells[it.array].as_deref().unwrap_or_default();
            (it.array, it.region(&self.plan.frozen.arrays[it.array].shape, cell))
        };
        let Cube { datasets, variables, .. } = self.sources(&Vec::from_iter(shares.iter().map(region)))?;
        let work: Vec<_> = shares.iter().map(|it| scratch::filling(&variables[it.array], parts, it)).collect();
        let uploads = if storage::is_remote(scratch.root()) { 8 * storage::PART_BYTES as u64 } else { 0 };
        let resources = Resources { budget_bytes: resources.budget_bytes.saturating_sub(uploads), ..resources.clone() };
        let (engine, jobs) = (Engine { resources: &resources, ..self.order.engine }, jobs(&work));
        let schedule = engine.schedule(&datasets, &jobs, scratch.root())?;
        let filler = Filler::new(scratch, part, shares)?;
        self.run(engine, &datasets, &jobs, &schedule, &filler)?;
        filler.finish()?;
        Ok(schedule.written_bytes())
    }
}
