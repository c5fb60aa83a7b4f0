//! The record of which objects are safely written. Resuming trusts nothing else.

use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use zarrplan_core::dataset::join_path;
use zarrplan_core::grid;
use zarrplan_core::zarr::metadata::WORK_FOLDER;

use crate::storage::{Store, Tuning, concurrently};
use crate::threads::joined;

/// The name of the journal file of a run in one process. Those of parts start as it does.
pub const WHOLE: &str = "journal.json";

/// The least time between two records while a run goes well.
const SHORTEST_PAUSE: Duration = Duration::from_secs(3);

/// The finished objects of one plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Journal {
    /// The fingerprint of the plan.
    plan: String,
    /// Per array, sorted ranges of object numbers.
    done: Vec<Vec<Range<u64>>>,
}

impl Journal {
    /// A journal with nothing done.
    pub fn new(plan: &str, arrays: usize) -> Self {
        Self { plan: plan.to_owned(), done: vec![Vec::new(); arrays] }
    }

    /// The names of the journal files in `store`.
    pub fn files(store: &Store) -> Result<Vec<String>> {
        Ok(store.children(WORK_FOLDER)?.into_iter().filter(|name| name.starts_with("journal")).collect())
    }

    /// Adds what every journal of this plan in `store` records.
    pub fn with_stored(self, store: &Store) -> Result<Self> {
        self.with_files(store, &Self::files(store)?)
    }

    /// Adds what these journal files record. One that is absent, of another plan or unreadable records nothing.
    pub fn with_files(mut self, store: &Store, names: &[String]) -> Result<Self> {
        let read = |name: &String| {
            let bytes = store.get(&join_path(WORK_FOLDER, name))?;
            anyhow::Ok(bytes.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok()))
        };
        let mut stored = concurrently(names, Tuning::of(store.root()).requests.unwrap_or(1), read)?;
        stored.retain(|it| it.as_ref().is_some_and(|it| it.plan == self.plan && it.done.len() == self.done.len()));
        let arrays = stored.into_iter().flatten().flat_map(|it| it.done.into_iter().enumerate());
        self.add(arrays.flat_map(|(array, done)| done.into_iter().map(move |it| (array, it))));
        Ok(self)
    }

    /// Records ranges of objects, each with its array.
    pub fn add(&mut self, objects: impl IntoIterator<Item = (usize, Range<u64>)>) {
        objects.into_iter().for_each(|(array, range)| self.done[array].push(range));
        for done in &mut self.done {
            done.sort_unstable_by_key(|range| range.start);
            std::mem::take(done).into_iter().for_each(|range| grid::push_range(done, range));
        }
    }

    /// The numbers of an array's finished objects.
    pub fn done(&self, array: usize) -> impl Iterator<Item = u64> {
        self.done[array].iter().cloned().flatten()
    }

    /// How many objects of an array are done.
    pub fn count(&self, array: usize) -> u64 {
        self.done[array].iter().map(|range| range.end - range.start).sum()
    }

    /// Those of an array's objects in `wanted` that are not done.
    pub fn remaining(&self, array: usize, wanted: Range<u64>) -> Vec<Range<u64>> {
        let (mut remaining, mut next) = (Vec::new(), wanted.start);
        let near = &self.done[array][self.done[array].partition_point(|done| done.end <= wanted.start)..];
        for done in near.iter().take_while(|done| done.start < wanted.end) {
            grid::push_range(&mut remaining, next..done.start.min(wanted.end));
            next = next.max(done.end);
        }
        grid::push_range(&mut remaining, next..wanted.end);
        remaining
    }

    /// Runs `work`, meanwhile flushing `store` now and then and recording under `name` what `written` gave before
    /// each flush. The last objects are recorded only if `work` fails; otherwise that is left to the caller.
    pub fn keep<T>(
        &mut self,
        store: &Store,
        name: &str,
        written: &(dyn Fn() -> Vec<(usize, Range<u64>)> + Sync),
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (running, ended) = mpsc::channel::<()>();
        let (outcome, kept) = std::thread::scope(|scope| {
            let journal = &mut *self;
            let keeper = scope.spawn(move || {
                // A kill loses a tenth of the work or a minute of it, and flushing takes at most a tenth of the time.
                let (start, mut pause) = (Instant::now(), SHORTEST_PAUSE);
                while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    let before = Instant::now();
                    journal.record(store, name, written())?;
                    pause = (start.elapsed() / 10)
                        .clamp(SHORTEST_PAUSE, Duration::from_secs(60))
                        .max(before.elapsed() * 10);
                }
                anyhow::Ok(())
            });
            let outcome = work();
            drop(running);
            (outcome, joined(keeper.join()))
        });
        if outcome.is_err() && kept.is_ok() {
            // The first failure is the one to report; on a full disk this fails too.
            _ = self.record(store, name, written());
        }
        // A flush reports a lost write only once, so after a failed one nothing may be published.
        outcome.and_then(|value| kept.map(|()| value))
    }

    /// Flushes `store`, and then records `objects` in the journal file called `name`.
    pub fn record(&mut self, store: &Store, name: &str, objects: Vec<(usize, Range<u64>)>) -> Result<()> {
        if !objects.is_empty() {
            store.flush()?;
            self.add(objects);
            self.save(store, name)?;
        }
        Ok(())
    }

    /// Writes the journal file called `name`. All that it records must have been flushed.
    pub fn save(&self, store: &Store, name: &str) -> Result<()> {
        Ok(store.replace(&join_path(WORK_FOLDER, name), &serde_json::to_vec(self)?)?)
    }
}
