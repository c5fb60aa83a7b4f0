//! Hands out loads and emits in the schedule's order, within its window of memory.
//!
//! An emit goes first whenever what it needs is loaded, since it frees memory. Otherwise a thread loads ahead,
//! so no thread waits for another while there is room.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Condvar, Mutex, PoisonError, RwLock};

use anyhow::{Result, anyhow};
use zarrplan_core::schedule::{Emit, Load, SHARD_LEAD, Schedule, Stage, footprint};

use super::buffers::Buffer;
use crate::interrupt;
use crate::threads::lock;

/// One thing for a thread to do. `pass` is a position in the schedule's passes.
pub(super) enum Task<'a> {
    Load { pass: usize, load: &'a Load, buffer: &'a mut [u8] },
    Emit { pass: usize, emit: Emit },
}

/// Tasks that start in order and may end in any.
#[derive(Default)]
struct Queue {
    next: usize,
    running: BTreeSet<usize>,
}

impl Queue {
    fn start(&mut self) -> usize {
        self.running.insert(self.next);
        self.next += 1;
        self.next - 1
    }

    /// Every task before this one is done.
    fn done(&self) -> usize {
        self.running.first().copied().unwrap_or(self.next)
    }
}

#[derive(Default)]
struct State {
    loads: Queue,
    emits: Queue,
    /// Each finished load, by the last emit that needs it.
    alive: BinaryHeap<Reverse<(usize, usize)>>,
    /// Buffers to use again: fresh pages cost a fault and a clearing each.
    spare: Vec<Buffer>,
    /// The bytes of loads that run or are alive, and of spare buffers.
    held: u64,
    spare_bytes: u64,
    waiting: usize,
    failure: Option<anyhow::Error>,
}

enum Next {
    Load(usize, Option<Buffer>),
    Emit(usize),
}

pub(super) struct Dispatcher<'a> {
    schedule: &'a Schedule,
    loaded: &'a [RwLock<Option<Buffer>>],
    state: Mutex<State>,
    changed: Condvar,
}

impl<'a> Dispatcher<'a> {
    pub fn new(schedule: &'a Schedule, loaded: &'a [RwLock<Option<Buffer>>]) -> Self {
        Self { schedule, loaded, state: Mutex::default(), changed: Condvar::new() }
    }

    /// The first failure, if there was one.
    pub fn outcome(self) -> Result<()> {
        self.state.into_inner().unwrap_or_else(PoisonError::into_inner).failure.map_or(Ok(()), Err)
    }

    fn load(&self, number: usize) -> Option<(usize, &'a Load)> {
        let at = self.schedule.passes.partition_point(|pass| pass.first_load + pass.loads.len() <= number);
        self.schedule.passes.get(at).map(|pass| (at, &pass.loads[number - pass.first_load]))
    }

    fn emit(&self, number: usize) -> Option<(usize, Emit)> {
        let at = self.schedule.passes.partition_point(|pass| pass.first_emit + pass.emits.len() <= number);
        self.schedule.passes.get(at).map(|pass| (at, pass.emits[number - pass.first_emit]))
    }

    /// Does tasks until all are taken or one has failed.
    pub fn serve(&self, mut work: impl FnMut(Task<'_>) -> Result<()>) {
        let mut work = |task: Task<'_>| {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(task)));
            outcome.unwrap_or_else(|_| Err(anyhow!("a thread failed; this is a bug in zarrplan")))
        };
        let mut state = lock(&self.state);
        while state.failure.is_none() && self.emit(state.emits.next).is_some() {
            let Some(next) = self.choose(&mut state) else {
                state.waiting += 1;
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.waiting -= 1;
                continue;
            };
            // Each thread that finds work wakes one more, so that many waiting threads do not all wake for one task.
            if state.waiting > 0 {
                self.changed.notify_one();
            }
            drop(state);
            let outcome;
            match next {
                Next::Load(number, spare) => {
                    let (pass, load) = self.load(number).expect("it was chosen");
                    let fresh = || Buffer::for_load(load.bytes, self.schedule.threads);
                    outcome = spare.map_or_else(fresh, Ok).and_then(|mut buffer| {
                        work(Task::Load { pass, load, buffer: &mut buffer })?;
                        *self.loaded[number].write().unwrap_or_else(PoisonError::into_inner) = Some(buffer);
                        Ok(())
                    });
                    state = lock(&self.state);
                    state.loads.running.remove(&number);
                    state.alive.push(Reverse((self.schedule.passes[pass].first_emit + load.needed.1, number)));
                }
                Next::Emit(number) => {
                    let (pass, emit) = self.emit(number).expect("it was chosen");
                    outcome = work(Task::Emit { pass, emit });
                    state = lock(&self.state);
                    state.emits.running.remove(&number);
                    self.release(&mut state);
                }
            }
            if let Err(failure) = outcome.and_then(|()| interrupt::check()) {
                state.failure.get_or_insert(failure);
            }
        }
        self.changed.notify_all();
    }

    fn choose(&self, state: &mut State) -> Option<Next> {
        let passes = &self.schedule.passes;
        let (next, (at, emit)) = (state.emits.next, self.emit(state.emits.next)?);
        let is_loaded =
            self.load(state.loads.done()).is_none_or(|(at, load)| passes[at].first_emit + load.needed.0 > next);
        let is_sharded = passes[at].lanes[emit.lane as usize].layout.shards.is_some();
        if is_loaded && !(is_sharded && next - state.emits.done() > SHARD_LEAD * self.schedule.threads) {
            return Some(Next::Emit(state.emits.start()));
        }
        let (at, load) = self.load(state.loads.next)?;
        if passes[at].stage == Stage::FromSpill && state.emits.done() < passes[at].first_emit {
            return None;
        }
        let bytes = footprint(load.bytes);
        let is_idle = state.loads.running.is_empty() && state.emits.running.is_empty();
        if state.held - state.spare_bytes + bytes > self.schedule.window && !is_idle {
            return None;
        }
        let spare =
            state.spare.iter().rposition(|buffer| buffer.len() as u64 == bytes).map(|at| state.spare.swap_remove(at));
        match spare {
            Some(_) => state.spare_bytes -= bytes,
            None => state.held += bytes,
        }
        while state.held > self.schedule.window {
            let Some(unused) = state.spare.pop() else { break };
            state.held -= unused.len() as u64;
            state.spare_bytes -= unused.len() as u64;
        }
        Some(Next::Load(state.loads.start(), spare))
    }

    /// Takes back the buffers of loads whose last emit is done.
    fn release(&self, state: &mut State) {
        while let Some(&Reverse((_, number))) =
            state.alive.peek().filter(|Reverse((last, _))| *last < state.emits.done())
        {
            state.alive.pop();
            let buffer = self.loaded[number].write().unwrap_or_else(PoisonError::into_inner).take();
            state.spare_bytes += buffer.as_ref().map_or(0, |buffer| buffer.len() as u64);
            state.spare.extend(buffer);
        }
    }
}
