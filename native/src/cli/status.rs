//! `zarrplan status`: how far a store has come.

use std::io::Write;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::cluster::{SharedPlan, Standing, numbers};
use crate::convert::frozen::Frozen;
use crate::grow::statistics;
use crate::output;
use crate::output::guard::{self, Holds};
use crate::output::journal::Journal;
use crate::storage::{Storage, StorageFlags};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The store, finished or not
    store: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    storage: StorageFlags,
}

pub fn run(args: Args) -> Result<()> {
    let storage = Storage::new(&args.storage);
    let place = storage.store(&args.store)?;
    let (name, holds) = (place.root(), guard::look(&place)?);
    let work = output::work_of(&storage, &args.store)?;
    let is_replaced = work.root() != name;
    let (mut report, mut text) = match (Frozen::read(&work)?.filter(|_| is_replaced || holds != Holds::Store), &holds) {
        (Some(frozen), _) => {
            let journal = Journal::new(&frozen.fingerprint, frozen.arrays.len()).with_stored(&work)?;
            let counts: Vec<_> =
                frozen.arrays.iter().enumerate().map(|(at, it)| (&it.path, journal.count(at), it.objects())).collect();
            let (done, all) = counts.iter().fold((0, 0), |sums, it| (sums.0 + it.1, sums.1 + it.2));
            let subject =
                if is_replaced { format!("{name} is complete, and its replacement") } else { name.to_owned() };
            let mut text =
                format!("{subject} is unfinished: {done} of {all} objects are written ({}%)", 100 * done / all.max(1));
            for (path, done, all) in counts.iter().filter(|(_, done, all)| done < all && *all > 1).take(20) {
                text += &format!("\n  {path}: {done} of {all}");
            }
            let arrays = counts.iter().map(|(path, done, all)| (*path, json!({"objects": all, "objects_done": done})));
            let mut report = json!({"state": "unfinished", "objects": all, "objects_done": done, "variables": Value::from_iter(arrays)});
            match SharedPlan::read(&work)?.map(|plan| Standing::of(&plan, &storage, &work)).transpose()? {
                Some(standing) => (text, report["parts"]) = (text + &parts(&standing), json!(standing)),
                None => text += "\nUnless it is still running, run the same command again to go on.",
            }
            (report, text)
        }
        (None, Holds::Store) => super::template::status(&storage, &args.store, name)?
            .unwrap_or_else(|| (json!({"state": "complete"}), format!("{name} is complete"))),
        (None, Holds::Unfinished) => {
            (json!({"state": "unfinished"}), format!("{name} is unfinished, with nothing written yet"))
        }
        (None, Holds::Nothing | Holds::Other(_)) => bail!("{name} is no Zarr store, finished or not; check the path"),
    };
    if holds == Holds::Store && statistics::are_stale(&storage, &args.store)? {
        report["statistics"] = json!("stale");
        text += "\nIts statistics are not those of its steps. Unless a run is changing it, repeat the one that was stopped.";
    }
    Ok(if args.json { writeln!(terminal::stdout(), "{report:#}") } else { writeln!(terminal::stdout(), "{text}") }?)
}

fn parts(Standing { count, done, pending, spill_pending }: &Standing) -> String {
    if pending.is_empty() {
        return format!("\nAll {count} parts are done; `zarrplan finish` publishes the store.");
    }
    let first_stage = spill_pending.iter().filter(|it| !it.is_empty());
    let first_stage: String = first_stage.map(|it| format!("\n  first stage not done: {}", numbers(it))).collect();
    format!(
        "\n{} of {count} parts are done{first_stage}\n  not done: {}\nRun those that are not running, and then `zarrplan finish`.",
        done.len(),
        numbers(pending)
    )
}
