//! `zarrplan create-template`, and what `zarrplan status` says of a template.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use zarrplan_core::grow::{Frequency, Template};
use zarrplan_core::size::ByteSize;

use super::Usage;
use super::convert::{describe_arrays, list_arrays};
use super::ends::Ends;
use super::manner::Manner;
use super::plan_text::counted;
use super::recipe_flags::{ENCODING, LAYOUT, RecipeFlags, SELECTION, TEMPLATE};
use crate::engine::Engine;
use crate::grow::template::Blank;
use crate::grow::written::{self, Filling};
use crate::output::Output;
use crate::resources::{ResourceFlags, Resources};
use crate::storage::{Storage, StorageFlags};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  zarrplan create-template 2020.nc era5.zarr --global-start 1980 --global-end 2024-12-31T23:00
  zarrplan create-template 1850.nc tas.zarr --global-start 1850 --global-end 2014-12 --freq 1MS

The inputs are samples: they give the variables and the grid, and their steps are not written.
Fill the store with `zarrplan write-region`.";
/// `status` lists this many gaps as text.
const LISTED: usize = 20;

#[derive(clap::Args)]
#[command(
    override_usage = "zarrplan create-template [OPTIONS] <INPUT>... <STORE> --global-start <TIME> --global-end <TIME>",
    after_help = EXAMPLES
)]
#[command(mut_arg("dry_run", |it| it.help("Show the steps and the layout, and write nothing")))]
pub struct Args {
    #[command(flatten)]
    ends: Ends,
    /// Replace an existing Zarr store
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    manner: Manner,
    #[command(flatten)]
    recipe: RecipeFlags<{ SELECTION | LAYOUT | ENCODING | TEMPLATE }>,
    #[command(flatten)]
    resources: ResourceFlags,
    #[command(flatten)]
    storage: StorageFlags,
}

pub fn run(args: Args) -> Result<()> {
    let (recipe, manner) = (args.recipe.recipe()?, args.manner);
    let (inputs, request) = args.ends.split_one(args.overwrite, &recipe, "create-template")?;
    ensure!(
        recipe.time.global_start.is_some() && recipe.time.global_end.is_some(),
        Usage("a template needs its span, as in --global-start 2020-01-01 --global-end 2020-12-31T23:00".into())
    );
    recipe
        .time
        .freq
        .as_deref()
        .map(str::parse::<Frequency>)
        .transpose()
        .map_err(|it| Usage(format!("--freq: {it}")))?;
    let (resources, storage) = (Resources::detect(&args.resources)?, Storage::new(&args.storage));
    let (engine, output) = (Engine { storage: &storage, resources: &resources }, Output::check(&storage, &request)?);
    let blank = Blank::plan(engine, inputs, &recipe, &output, manner.dry_run)?;
    let (store, notes) = (output.place.root().to_owned(), [&resources.notes[..], &blank.cube.notes].concat());
    terminal::notes(&notes);
    if !manner.dry_run {
        blank.create(engine, output)?;
    }
    let Blank { cube, frozen, template: Template { dim, steps, frequency, ends: [first, last] }, .. } = &blank;
    let bytes = ByteSize(cube.variables.iter().map(|it| it.bytes()).fold(0, u64::saturating_add));
    let report = json!({
        "store": store, "dim": dim, "steps": steps, "freq": frequency.to_string(), "first": first, "last": last,
        "bytes": bytes.0, "variables": describe_arrays(cube, frozen), "notes": notes,
    });
    let (verb, steps) = (if manner.dry_run { "Would create" } else { "Created" }, counted(*steps, "step"));
    let mut lines = vec![format!("{verb} {store}: {steps} of `{dim}`, {frequency} apart, from {first} to {last}")];
    lines.extend(list_arrays(cube, frozen));
    lines.push(format!("It holds {bytes} when full. Fill it with `zarrplan write-region`."));
    Ok(manner.result(&report, &lines)?)
}

/// The status of the store at `location`, for programs and for people, if it is a template.
pub(super) fn status(storage: &Storage, location: &str, name: &str) -> Result<Option<(Value, String)>> {
    let Some(filling) = written::filling(storage, location)? else { return Ok(None) };
    let Filling { dim, steps, steps_missing, missing, arrays } = &filling;
    let mut report = json!(filling);
    report["state"] = json!(if missing.is_empty() { "complete" } else { "template" });
    if missing.is_empty() {
        return Ok(Some((report, format!("{name} is complete: all {steps} steps of `{dim}` are written"))));
    }
    let mut text = format!("{name} is a template with {steps_missing} of {steps} steps of `{dim}` missing:");
    for gap in missing.iter().take(LISTED) {
        let span = if gap.steps == 1 { gap.first.clone() } else { format!("{} to {}", gap.first, gap.last) };
        let which =
            if gap.variables.len() < *arrays { format!(" of {}", gap.variables.join(", ")) } else { String::new() };
        text += &format!("\n  {span} ({}{which})", counted(gap.steps, "step"));
    }
    if missing.len() > LISTED {
        text += &format!("\n  and {}; --json lists all", counted((missing.len() - LISTED) as u64, "more gap"));
    }
    Ok(Some((report, text + "\nFill them with `zarrplan write-region`.")))
}
