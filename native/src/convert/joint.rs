//! Runs the conversions of one cube to one store or several.
//!
//! An array that several stores hold in the same form is one job with a target for each, and so is read once.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;

use anyhow::{Result, ensure};
use zarrplan_core::cube::{Cube, CubeVariable};
use zarrplan_core::recipe::Recipe;
use zarrplan_core::schedule::{Job, Schedule};

use super::{Conversion, Totals, Writer, jobs, sources};
use crate::encode::Encoder;
use crate::engine::{Chunk, Engine, Sink};
use crate::interrupt;
use crate::output::{Output, journal};
use crate::storage::{self, Store, both};

/// Conversions that are planned in full, with nothing written yet.
pub struct Joint<'a> {
    /// One for each output. Their own schedules give way to the figures of the joint one.
    pub conversions: Vec<Conversion<'a>>,
    /// What is left to do for all, in order.
    pub schedule: Schedule,
    /// For each store, the decoded bytes left to write.
    pub bytes: Vec<u64>,
    /// For each job and each of its targets, the conversion and the position of the array in it.
    routes: Vec<Vec<(usize, usize)>>,
}

impl<'a> Joint<'a> {
    /// Plans the conversion of `cube` to each of `outputs` by its recipe. There must be at least one.
    pub fn plan(engine: Engine<'a>, cube: Cube, recipes: &[Recipe], outputs: &[Output], dry_run: bool) -> Result<Self> {
        let mut conversions = Vec::new();
        for ((cube, recipe), output) in std::iter::repeat_n(cube, outputs.len()).zip(recipes).zip(outputs) {
            let planned = Conversion::plan(engine, cube, recipe, output, dry_run);
            let name = |error: anyhow::Error| error.context(format!("cannot plan {}", output.place.root()));
            conversions.push(if outputs.len() > 1 { planned.map_err(name)? } else { planned? });
        }
        let bytes = conversions.iter().map(|it| it.schedule.written_bytes()).collect();
        let routes = routes(&conversions);
        let schedule = if let [only] = &mut conversions[..] {
            std::mem::take(&mut only.schedule)
        } else {
            conversions.iter_mut().for_each(|it| it.schedule.passes.clear());
            let variables: Vec<_> = conversions.iter().map(|it| sources(&it.cube)).collect();
            let own = conversions.iter().zip(&variables).map(|(it, own)| jobs(own, &it.frozen, &it.journal));
            let slowest = outputs.iter().map(|it| it.work.root()).max_by_key(|root| storage::is_remote(root));
            let jobs = joined(&routes, &own.collect::<Vec<_>>());
            engine.schedule(&conversions[0].cube.datasets, &jobs, slowest.unwrap_or_default())?
        };
        conversions.iter_mut().for_each(|it| it.schedule = schedule.figures());
        for (at, output) in outputs.iter().enumerate().skip(1) {
            let cube = &conversions[at].cube;
            let is_apart = |array: &usize| routes.iter().any(|route| route[0] == (at, *array));
            if let Some(array) = cube.data_variables().filter(is_apart).max_by_key(|&it| cube.variables[it].bytes()) {
                let (store, path) = (output.place.root(), &cube.variables[array].path);
                let note = format!("{store} holds `{path}` in a form of its own, so the inputs are read again for it");
                conversions[at].cube.notes.push(note);
            }
        }
        Ok(Self { conversions, schedule, bytes, routes })
    }

    /// Writes the stores. `progress` rises to the sum of the passes' bytes.
    pub fn run(&mut self, mut outputs: Vec<Output>, progress: &AtomicU64) -> Result<Vec<Totals>> {
        interrupt::catch()?;
        let Self { conversions, schedule, routes, .. } = &*self;
        let works: Vec<Store> = outputs.iter().map(|output| output.work.clone()).collect();
        // In a bucket this takes several round trips, so the inputs are read meanwhile.
        let mut claimed = LazyLock::new(|| {
            outputs.iter_mut().try_for_each(Output::lock)?;
            conversions.iter().zip(&outputs).try_for_each(|(conversion, output)| conversion.claim(output))
        });
        let variables: Vec<Vec<Cow<'_, CubeVariable>>> = conversions.iter().map(|it| sources(&it.cube)).collect();
        let own: Vec<_> =
            conversions.iter().zip(&variables).map(|(it, own)| jobs(own, &it.frozen, &it.journal)).collect();
        let (jobs, Conversion { engine, cube, .. }) = (joined(routes, &own), &conversions[0]);
        let stores = conversions.iter().zip(&works).zip(&own);
        let stores: Vec<_> = stores.map(|((it, work), jobs)| (it, it.writer(work), &jobs[..])).collect();
        let is_claimed =
            |waits| if waits { claimed.is_ok() } else { LazyLock::get(&claimed).is_none_or(Result::is_ok) };
        let run = |sinks: &[&dyn Sink]| {
            engine.run(&cube.datasets, &jobs, schedule, &Router { routes, sinks, is_claimed: &is_claimed }, progress)
        };
        let outcome = both(|| Ok(is_claimed(true)), || write(&stores, &[], &run));
        std::mem::replace(LazyLock::force_mut(&mut claimed), Ok(()))?;
        drop(claimed);
        let (_, totals) = outcome?;
        let documents = stores.iter().map(|(it, writer, _)| writer.conclude(&it.cube)).collect::<Result<Vec<_>>>()?;
        // Each keeps its plan until all are complete, so that the same command goes on after a kill.
        outputs.iter().zip(&documents).try_for_each(|(output, it)| output.reveal(it, schedule.requests))?;
        outputs.into_iter().try_for_each(Output::tidy)?;
        Ok(totals)
    }
}

/// Opens a sink and keeps a journal for each of `stores`, and calls `run` with `sinks` and those.
fn write(
    stores: &[(&Conversion<'_>, Writer<'_>, &[Job<'_>])],
    sinks: &[&dyn Sink],
    run: &dyn Fn(&[&dyn Sink]) -> Result<()>,
) -> Result<Vec<Totals>> {
    let Some(((conversion, writer, jobs), rest)) = stores.split_first() else { return run(sinks).map(|()| Vec::new()) };
    let mut totals = Vec::new();
    let own = writer.write(jobs, &mut conversion.journal.clone(), journal::WHOLE, |sink| {
        let sinks: Vec<&dyn Sink> = sinks.iter().map(|it| *it as _).chain([sink]).collect();
        write(rest, &sinks, run).map(|later| totals = later)
    })?;
    totals.insert(0, own);
    Ok(totals)
}

/// Groups the arrays whose chunks are gathered from the same values. All come from one cube.
fn routes(conversions: &[Conversion<'_>]) -> Vec<Vec<(usize, usize)>> {
    let (mut routes, mut by_path) = (Vec::<Vec<(usize, usize)>>::new(), HashMap::<&str, Vec<usize>>::new());
    for (store, conversion) in conversions.iter().enumerate() {
        for (array, own) in conversion.cube.variables.iter().enumerate() {
            let is_alike = |route: &usize| {
                let (store, array) = routes[*route][0];
                let other = &conversions[store].cube.variables[array];
                let (ours, theirs) = (own.sources.iter(), other.sources.iter());
                (own.dtype, own.fill, &own.shape, &own.segments, &own.values)
                    == (other.dtype, other.fill, &other.shape, &other.segments, &other.values)
                    && ours.map(|it| (it.variable, &it.recode)).eq(theirs.map(|it| (it.variable, &it.recode)))
            };
            let namesakes = by_path.entry(&own.path).or_default();
            match namesakes.iter().copied().find(is_alike) {
                Some(route) => routes[route].push((store, array)),
                None => {
                    namesakes.push(routes.len());
                    routes.push(vec![(store, array)]);
                }
            }
        }
    }
    routes
}

/// A job for each route, out of each conversion's own.
fn joined<'a>(routes: &[Vec<(usize, usize)>], own: &[Vec<Job<'a>>]) -> Vec<Job<'a>> {
    let job = |route: &Vec<(usize, usize)>| Job {
        variable: own[route[0].0][route[0].1].variable,
        targets: route.iter().flat_map(|&(store, array)| own[store][array].targets.clone()).collect(),
    };
    routes.iter().map(job).collect()
}

/// Hands each chunk to the sink of its store, as that store's own jobs would number it.
struct Router<'a> {
    routes: &'a [Vec<(usize, usize)>],
    sinks: &'a [&'a dyn Sink],
    /// Whether the stores are ours. Unless told to wait for the answer, it hopes so.
    is_claimed: &'a (dyn Fn(bool) -> bool + Sync),
}

impl Router<'_> {
    fn ensure_claimed(&self, waits: bool) -> Result<()> {
        ensure!((self.is_claimed)(waits), "the output is not ours to write");
        Ok(())
    }

    fn route<'c>(&self, chunk: &Chunk<'c>) -> (&dyn Sink, Chunk<'c>) {
        let ((store, job), index) = (self.routes[chunk.job][chunk.target], chunk.index.clone());
        (self.sinks[store], Chunk { job, target: 0, lane: chunk.lane, index, region: chunk.region.clone() })
    }
}

impl Sink for Router<'_> {
    fn encode(&self, chunk: &Chunk<'_>, data: &[u8], encoder: &mut Encoder, out: &mut Vec<u8>) -> Result<()> {
        let (sink, chunk) = self.route(chunk);
        sink.encode(&chunk, data, encoder, out)
    }

    fn store(&self, chunk: &Chunk<'_>, encoded: &mut Vec<u8>) -> Result<()> {
        self.ensure_claimed(true)?;
        let (sink, chunk) = self.route(chunk);
        sink.store(&chunk, encoded)
    }

    fn check(&self) -> Result<()> {
        self.ensure_claimed(false)
    }
}
