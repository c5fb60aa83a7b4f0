//! Plans a conversion in parts, and what the most demanding part will need.

use anyhow::{Context, Result};
use zarrplan_core::cube::CubeVariable;
use zarrplan_core::dataset::{ChunkRef, Dataset};
use zarrplan_core::grid;
use zarrplan_core::schedule::parts::{self, Parts, Share};
use zarrplan_core::schedule::{Job, Schedule};

use super::{Order, Scan, scratch};
use crate::convert::Conversion;
use crate::output::Output;

/// A conversion that is planned and cut, with nothing written yet.
pub struct Forecast<'a> {
    /// The whole. Its schedule stands for the part and the stage that need the most memory.
    pub conversion: Conversion<'a>,
    /// Who does what.
    pub parts: Parts,
}

impl<'a> Forecast<'a> {
    /// Plans the conversion of what was scanned.
    pub fn new(order: Order<'a>, scan: Scan, output: &Output, dry_run: bool) -> Result<Self> {
        let Order { engine, recipe, .. } = order;
        let mut cut = None;
        let conversion = Conversion::plan_with(engine, scan.into_cube(), recipe, output, dry_run, |datasets, jobs| {
            heaviest(order, datasets, jobs, cut.insert(Parts::new(datasets, jobs, order.count)), output.work.root())
        })?;
        Ok(Self { conversion, parts: cut.context("nothing was scheduled; this is a bug in zarrplan")? })
    }

    /// The decoded bytes that each part copies to scratch.
    pub fn spill_bytes(&self) -> Vec<u64> {
        self.bytes(&self.parts.spills, |array| self.parts.cells[array].as_deref().unwrap_or_default())
    }

    /// The decoded bytes that each part writes to the store.
    pub fn write_bytes(&self) -> Vec<u64> {
        self.bytes(&self.parts.writes, |array| self.conversion.frozen.arrays[array].layout.object())
    }

    fn bytes<'b>(&self, parts: &[Vec<Share>], object: impl Fn(usize) -> &'b [u64]) -> Vec<u64> {
        let bytes = |share: &Share| {
            let CubeVariable { shape, dtype, .. } = &self.conversion.cube.variables[share.array];
            grid::volume(&grid::extent(&share.region(shape, object(share.array)))) * dtype.size() as u64
        };
        parts.iter().map(|shares| shares.iter().map(bytes).sum()).collect()
    }
}

/// The schedule of a part that has the largest share of every array, in the stage that needs the most memory.
fn heaviest(order: Order<'_>, datasets: &[Dataset], jobs: &[Job<'_>], parts: &Parts, output: &str) -> Result<Schedule> {
    let largest = |parts: &[Vec<Share>]| {
        let mut shares: Vec<Share> = parts.concat();
        shares.sort_by_key(|it| (it.array, std::cmp::Reverse(grid::volume(&grid::extent(&it.indices)))));
        shares.dedup_by_key(|it| it.array);
        shares
    };
    let (mut spill, mut direct, mut staged, mut stand_ins) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for share in largest(&parts.spills) {
        spill.push(scratch::filling(jobs[share.array].variable, parts, &share));
    }
    for share in largest(&parts.writes) {
        let (variable, layout) = (jobs[share.array].variable, &jobs[share.array].targets[0].layout);
        let (region, target) =
            (share.region(&variable.shape, layout.object()), share.target(&variable.shape, layout.clone()));
        let Some(cell) = &parts.cells[share.array] else {
            direct.push((parts::restricted(variable, &region), target));
            continue;
        };
        let len = grid::volume(cell) * variable.dtype.size() as u64;
        let refs = vec![ChunkRef { number: 0, offset: 0, len, file: 0, filter_mask: 0 }];
        staged.push((scratch::as_source(variable, cell, &region, refs, Vec::new(), &mut stand_ins), target));
    }
    let mut schedules = Vec::new();
    for (datasets, work) in [(datasets, spill), (&stand_ins, staged), (datasets, direct)] {
        schedules.push(order.engine.schedule(datasets, &super::part::jobs(&work), output)?);
    }
    let heaviest = schedules.into_iter().max_by_key(|it| (!it.passes.is_empty(), it.memory));
    Ok(heaviest.expect("there are three"))
}
