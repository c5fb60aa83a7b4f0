//! `zarrplan append` and `zarrplan write-region`: their flags, and what they print.

use std::cell::RefCell;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use zarrplan_core::size::ByteSize;

use super::ends::Ends;
use super::manner::Manner;
use super::plan_text::counted;
use super::recipe_flags::{APPEND, RecipeFlags, SELECTION};
use super::{Usage, progress};
use crate::engine::Engine;
use crate::grow::{self, Change, Mode, Task, Watch};
use crate::resources::{ResourceFlags, Resources};
use crate::storage::{Storage, StorageFlags};
use crate::terminal;

const APPEND_EXAMPLES: &str = "\
Examples:
  zarrplan append today.nc archive.zarr
  zarrplan append incoming/ s3://bucket/archive.zarr --quiet    # only new files are opened
  zarrplan append corrected.nc archive.zarr --on-overlap last
  zarrplan append incoming/ --config maps-and-series.yaml       # to every store in its `outputs`

A run that was stopped leaves the store as it was. Run the same command again.";
const REGION_EXAMPLES: &str = "\
Examples:
  zarrplan write-region era5/2020-03.nc era5.zarr
  ls era5/*.nc | xargs -P 8 -I FILE zarrplan write-region FILE era5.zarr

Any number of these may run at once. `zarrplan status STORE` lists the steps still missing.";

#[derive(clap::Args)]
#[command(override_usage = "zarrplan append [OPTIONS] <INPUT>... <STORE>", after_help = APPEND_EXAMPLES)]
pub struct AppendArgs {
    /// Compare also the inputs that earlier appends have taken in
    #[arg(long)]
    recheck: bool,
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
#[command(override_usage = "zarrplan write-region [OPTIONS] <INPUT>... <STORE>", after_help = REGION_EXAMPLES)]
pub struct RegionArgs {
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
#[command(
    mut_arg("dry_run", |it| it.help("Show what would be written and rewritten, and write nothing")),
    mut_arg("attrs", |it| it.hide(true)),
    mut_arg("unpack", |it| it.hide(true))
)]
struct Shared {
    #[command(flatten)]
    ends: Ends,
    /// Round values to the store's type or packing where that is coarser than the inputs'
    #[arg(long)]
    round: bool,
    #[command(flatten)]
    manner: Manner,
    #[command(flatten)]
    recipe: RecipeFlags<{ SELECTION | APPEND }>,
    #[command(flatten)]
    resources: ResourceFlags,
    #[command(flatten)]
    storage: StorageFlags,
}

pub fn append(args: AppendArgs) -> Result<()> {
    run(&args.shared, Mode::Append, args.recheck)
}

pub fn write_region(args: RegionArgs) -> Result<()> {
    run(&args.shared, Mode::Region, false)
}

fn run(args: &Shared, mode: Mode, recheck: bool) -> Result<()> {
    let (started, manner) = (Instant::now(), args.manner);
    for flag in ["attrs", "unpack"] {
        let message = format!("--{flag} is settled when a store is made; give it to `convert` or `create-template`");
        ensure!(!args.recipe.is_given(flag), Usage(message));
    }
    let recipe = args.recipe.recipe()?;
    let (inputs, ends) = args.ends.split_all(false, &recipe)?;
    let (resources, storage) = (Resources::detect(&args.resources)?, Storage::new(&args.storage));
    let task = Task {
        inputs,
        stores: &Vec::from_iter(ends.iter().map(|(request, _)| request.location.clone())),
        explicit: ends[0].0.explicit,
        mode,
        dim: recipe
            .time
            .append_dim
            .as_deref()
            .or(recipe.time.dim.as_deref())
            .filter(|dim| args.recipe.is_given("append-dim") || *dim != "time"),
        options: recipe.combine_options(),
        may_round: args.round || recipe.packing.is_enabled(),
        recheck,
        dry_run: manner.dry_run,
    };
    let terminal = Terminal { manner, notes: RefCell::default() };
    let report = grow::run(Engine { storage: &storage, resources: &resources }, &task, &terminal)?;
    let seconds = started.elapsed().as_secs_f64();
    let (mut printed, mut lines) = (json!(report), Vec::new());
    (printed["notes"], printed["seconds"]) = (json!(terminal.notes), json!(seconds));
    for change in &report.stores {
        lines.push(summary(change, manner.dry_run));
        let (bytes, objects) = (ByteSize(change.bytes), counted(change.objects, "object"));
        match change.objects {
            0 => {}
            _ if manner.dry_run => lines.push(format!("  {}", cost(change))),
            _ => lines.push(format!("  {bytes} to {objects} in {seconds:.2} s")),
        }
    }
    if report.known_inputs > 0 {
        lines.push(format!("Not opened, as taken in before: {}", counted(report.known_inputs as u64, "input")));
    }
    Ok(manner.result(&printed, &lines)?)
}

fn summary(change: &Change, dry_run: bool) -> String {
    let Change { store, dim, steps, steps_added, steps_written, steps_skipped, .. } = change;
    let (append, write, has) =
        if dry_run { ("Would append", "Would write", "would have") } else { ("Appended", "Wrote", "now has") };
    let mut text = match (*steps_added, *steps_written) {
        (0, 0) => format!("Nothing new for {store}"),
        (0, written) => format!("{write} {} of `{dim}` to {store}", counted(written, "step")),
        (added, _) => format!("{append} {} of `{dim}` to {store}, which {has} {steps}", counted(added, "step")),
    };
    if *steps_added > 0 && *steps_written > 0 {
        text += &format!("; {} filled in or replaced", counted(*steps_written, "earlier step"));
    }
    if *steps_skipped > 0 {
        text += &format!("; {} there already", counted(*steps_skipped, "step"));
    }
    text
}

fn cost(change: &Change) -> String {
    let new = format!("{} of new data in {}", ByteSize(change.bytes), counted(change.objects, "object"));
    match change.rewritten_objects {
        0 => format!("{new}, rewriting no old data"),
        count => format!("{new}, rewriting {count} of them ({} as stored)", ByteSize(change.rewritten_bytes)),
    }
}

struct Terminal {
    manner: Manner,
    notes: RefCell<Vec<String>>,
}

impl Watch for Terminal {
    fn note(&self, note: &str) {
        self.notes.borrow_mut().push(note.to_owned());
        terminal::note(note);
    }

    fn announce(&self, changes: &[Change]) {
        let changed = changes.iter().filter(|change| change.objects > 0);
        terminal::notes(changed.map(|change| format!("{} gets {}", change.store, cost(change))));
    }

    fn progress(&self, total: u64, work: &dyn Fn(&AtomicU64) -> Result<()>) -> Result<()> {
        progress::show(total, self.manner.quiet, work)
    }
}
