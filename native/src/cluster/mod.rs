//! One conversion as many processes, which meet only in the unfinished store.
//!
//! One process scans the inputs and freezes a [`SharedPlan`] with the cube in it. Each part then gives the engine its
//! own objects and keeps a journal of its own, and [`finish`] publishes. A process waits only for a lock that a live
//! process holds, so parts may run in any order, together or one after another.

mod chain;
mod forecast;
mod part;
mod plan;
mod scan;
mod scratch;
mod script;
mod snapshot;
mod standing;
mod unchanged;

use std::fmt;
use std::io;
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::Result;
pub use chain::{chain, part_resources, path_text};
pub use forecast::Forecast;
pub use part::{Done, Worker};
pub use plan::{SharedPlan, retire};
pub use scan::Scan;
pub use script::{Site, Step};
pub use standing::{Standing, finish, numbers};
use zarrplan_core::recipe::Recipe;

use crate::engine::Engine;
use crate::interrupt;
use crate::output::Request;
use crate::terminal;

/// The most parts. Slurm's arrays usually end at 1,001 tasks, and PBS's at 10,000.
pub const MOST_PARTS: usize = 10_000;

/// A conversion as the user asked for it. Every part is given the same.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    /// This process's storage and resources.
    pub engine: Engine<'a>,
    /// The INPUT arguments.
    pub inputs: &'a [String],
    /// What to make of them.
    pub recipe: &'a Recipe,
    /// Where to write.
    pub request: &'a Request,
    /// How many parts there are.
    pub count: usize,
    /// Shared scratch, if it is not to be in the unfinished store.
    pub scratch: Option<&'a str>,
}

impl Order<'_> {
    /// Tries until there is a result, and says what for if that takes long.
    fn wait_for<T>(&self, what: &str, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let (start, mut said) = (Instant::now(), false);
        loop {
            if let Some(result) = attempt()? {
                return Ok(result);
            }
            if !said && start.elapsed() > Duration::from_secs(1) {
                said = true;
                terminal::note(format!("waiting for {what}"));
            }
            interrupt::check()?;
            std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_secs(2)));
        }
    }
}

/// Turns "another process holds the lock" into `None`.
fn unless_held<T>(result: Result<T, impl Into<anyhow::Error>>) -> Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::WouldBlock) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// `K/N`: one of `N` parts, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    /// `K`.
    pub number: usize,
    /// `N`.
    pub count: usize,
}

impl FromStr for Part {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.split_once('/').and_then(|(k, n)| Some((k.trim().parse().ok()?, n.trim().parse().ok()?)));
        match parsed {
            None => Err("use K/N, such as 0/16 for the first of 16 parts".into()),
            Some((_, count)) if !(1..=MOST_PARTS).contains(&count) => Err(format!("use 1 to {MOST_PARTS} parts")),
            Some((number, count)) if number >= count => {
                Err(format!("parts are counted from 0, so the last is {}/{count}", count - 1))
            }
            Some((number, count)) => Ok(Self { number, count }),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}
