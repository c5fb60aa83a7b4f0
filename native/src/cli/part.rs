//! `zarrplan convert --part`: its flags, and what it prints.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use zarrplan_core::recipe::Recipe;
use zarrplan_core::size::ByteSize;

use super::convert::{describe, list_arrays};
use super::manner::{Manner, merge};
use super::{Usage, progress};
use crate::cluster::{Done, Forecast, Order, Part, Scan, SharedPlan, Worker};
use crate::engine::Engine;
use crate::output::{Output, Request};
use crate::terminal;
use crate::{resources, storage};

/// What makes a conversion one part of many.
#[derive(clap::Args)]
#[command(next_help_heading = "Parts")]
pub struct PartFlags {
    /// Write only part K of N, counting from 0. `zarrplan finish` then publishes the store
    #[arg(long, value_name = "K/N", conflicts_with = "verify")]
    pub part: Option<Part>,
    /// Stop after one step, so that no later job has to wait for it
    #[arg(long, value_name = "STEP", requires = "part", conflicts_with = "dry_run")]
    only: Option<Step>,
    /// Space that all parts share, for a transposition's two stages [default: inside the unfinished store]
    #[arg(long, value_name = "DIR", requires = "part", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    scratch: Option<String>,
    /// With --only plan, the headers as `submit` read them. They are read again if an input has changed
    #[arg(long, value_name = "FILE", requires = "only")]
    scan: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Step {
    /// Scan the inputs afresh and freeze the plan for all N parts
    Plan,
    /// Copy this part's share of a transposition to scratch
    Spill,
}

impl PartFlags {
    pub fn run(
        &self,
        part: Part,
        engine: Engine<'_>,
        (inputs, request): (&[String], &Request),
        recipe: &Recipe,
        manner: Manner,
    ) -> Result<()> {
        let is_planning = self.only == Some(Step::Plan);
        ensure!(is_planning || self.scan.is_none(), Usage("--scan goes only with --only plan".into()));
        let Manner { dry_run, quiet, .. } = manner;
        let order = Order { engine, inputs, recipe, request, count: part.count, scratch: self.scratch.as_deref() };
        let store = storage::redact(&request.location);
        terminal::notes(&engine.resources.notes);
        let (mut report, lines) = if dry_run {
            let output = Output::check(engine.storage, request)?;
            let forecast = Forecast::new(order, Scan::new(order, None)?, &output, true)?;
            terminal::notes(&forecast.conversion.cube.notes);
            summary(&forecast, format!("Would write {store}"))
        } else if is_planning {
            summary(&SharedPlan::prepare(order, self.scan.as_deref())?, format!("Planned {store}"))
        } else {
            self.work(order, part, &store, quiet)?
        };
        merge(&mut report, json!({"store": store, "parts": part.count}));
        Ok(manner.result(&report, &lines)?)
    }

    fn work(&self, order: Order<'_>, part: Part, store: &str, quiet: bool) -> Result<(Value, Vec<String>)> {
        let started = Instant::now();
        let show = |total, work: &mut dyn FnMut(&_) -> _| progress::show(total, quiet, work);
        let mut worker = Worker::start(order, part.number, &show)?;
        if self.only == Some(Step::Spill) { worker.spill() } else { worker.write() }?;

        let Done { spill_bytes, bytes, objects, stored_bytes, resumed_objects } = worker.done;
        let (seconds, peak) = (started.elapsed().as_secs_f64(), ByteSize(resources::peak_resident_bytes()));
        let state = if self.only.is_some() { "has done its first stage" } else { "is done" };
        let mut lines = vec![format!("Part {part} of {store} {state}, in {seconds:.2} s; peak memory {peak}")];
        lines.extend((spill_bytes > 0).then(|| format!("  copied {} to scratch", ByteSize(spill_bytes))));
        let (bytes, stored) = (ByteSize(bytes), ByteSize(stored_bytes));
        lines.extend((objects > 0).then(|| format!("  wrote {bytes}, stored as {stored} in {objects} objects")));
        lines.extend(
            (resumed_objects > 0).then(|| format!("  {resumed_objects} objects were written by an earlier run")),
        );
        let mut report = json!({"part": part.number, "seconds": seconds, "peak_memory_bytes": peak.0});
        merge(&mut report, serde_json::to_value(worker.done)?);
        Ok((report, lines))
    }
}

/// A plan for programs and for people. `opening` is followed by the number of parts.
pub fn summary(forecast: &Forecast<'_>, opening: String) -> (Value, Vec<String>) {
    let Forecast { conversion, parts } = forecast;
    let (bytes, scratch) = (forecast.write_bytes(), ByteSize(forecast.spill_bytes().iter().sum()));
    let (schedule, largest) = (&conversion.schedule, ByteSize(bytes.iter().copied().max().unwrap_or(0)));
    let mut lines = vec![format!("{opening} in {} parts", parts.count())];
    lines.extend(list_arrays(&conversion.cube, &conversion.frozen));
    let (all, memory, threads) = (ByteSize(bytes.iter().sum()), ByteSize(schedule.memory), schedule.threads);
    lines.push(format!(
        "{all}, of which a part writes up to {largest} on {threads} threads in about {memory} of memory"
    ));
    let stages =
        if parts.is_staged() { format!("2 stages, with up to {scratch} in shared scratch") } else { "1 stage".into() };
    lines.push(format!("{stages}; together the parts decode the inputs {:.2} times", parts.decodings));
    if schedule.spill_bytes > 0 {
        lines.push(format!("A part spills up to {} to its own temp folder", ByteSize(schedule.spill_bytes)));
    }
    let idle = parts.writes.iter().filter(|shares| shares.is_empty()).count();
    lines.extend((idle > 0).then(|| format!("{idle} of the parts have nothing to write; fewer would do")));
    let mut report = describe(conversion);
    let stages = 1 + u8::from(parts.is_staged());
    merge(
        &mut report,
        json!({"stages": stages, "scratch_bytes": scratch.0, "part_bytes": bytes, "decodings": parts.decodings}),
    );
    (report, lines)
}
