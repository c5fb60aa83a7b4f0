//! `zarrplan submit`: its flags, and what it prints.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use serde_json::json;
use zarrplan_core::recipe::{Cluster, Scheduler, shell_quote};
use zarrplan_core::size::ByteSize;

use super::ends::Ends;
use super::manner::{Manner, merge};
use super::recipe_flags::RecipeFlags;
use super::{Usage, part};
use crate::cluster::{self, Forecast, MOST_PARTS, Order, Scan, Site, Step};
use crate::engine::Engine;
use crate::output::Output;
use crate::resources::ResourceFlags;
use crate::storage::{self, Storage, StorageFlags};
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  zarrplan submit --scheduler slurm --parts 64 --account ab12 era5/ era5.zarr
  zarrplan submit --parts 200 --config site.yaml 'cmip/**/*.nc' tas.zarr --dry-run

--threads, --memory and --temp-dir are those of each job. By default a job has up to 4 threads, and
the memory that its schedule needs. If a chain fails, submit it again: finished work is kept.";

#[derive(clap::Args)]
#[command(override_usage = "zarrplan submit [OPTIONS] --parts <N> <INPUT>... <STORE>", after_help = EXAMPLES)]
#[command(mut_arg("dry_run", |it| it.help("Print the scripts, and write and submit nothing")))]
pub struct Args {
    #[command(flatten)]
    ends: Ends,
    /// How many tasks the job array has
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=MOST_PARTS as u64))]
    parts: usize,
    /// The batch system. This flag and the next three outrank the recipe's `cluster` section
    #[arg(long, value_parser = PossibleValuesParser::new(["slurm", "pbs"]).map(|it| if it == "pbs" { Scheduler::Pbs } else { Scheduler::Slurm }))]
    scheduler: Option<Scheduler>,
    /// The account or project to charge
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// The queue or partition
    #[arg(long, value_name = "NAME", alias = "partition")]
    queue: Option<String>,
    /// Each job's time limit [default: from its bytes]
    #[arg(long, value_name = "HH:MM:SS")]
    time: Option<String>,
    /// Space that all parts share, for a transposition's two stages [default: inside the unfinished store]
    #[arg(long, value_name = "DIR", value_parser = NonEmptyStringValueParser::new())]
    scratch: Option<String>,
    /// Where the scripts and their logs go [default: a new folder, zarrplan-jobs-*]
    #[arg(long, value_name = "DIR")]
    jobs_dir: Option<PathBuf>,
    /// Replace an existing Zarr store, once the new one is complete
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    manner: Manner,
    #[command(flatten)]
    recipe: RecipeFlags,
    #[command(flatten)]
    resources: ResourceFlags,
    #[command(flatten)]
    storage: StorageFlags,
}

pub fn run(args: Args) -> Result<()> {
    let (recipe, manner) = (args.recipe.recipe()?, args.manner);
    let (inputs, request) = args.ends.split_one(args.overwrite, &recipe, "submit")?;
    let flags = Cluster {
        scheduler: args.scheduler,
        account: args.account,
        queue: args.queue,
        time: args.time,
        ..Cluster::default()
    };
    let site = Site::new(flags.or(recipe.cluster.clone())).map_err(|error| Usage(error.to_string()))?;
    let (storage, resources) =
        (Storage::new(&args.storage), cluster::part_resources(&args.resources)?.for_recipes([&recipe]));
    let (engine, scratch) = (Engine { storage: &storage, resources: &resources }, args.scratch.as_deref());
    let order = Order { engine, inputs, recipe: &recipe, request: &request, count: args.parts, scratch };

    let output = Output::check(&storage, &request)?;
    let scan = Scan::new(order, None)?;
    let kept = if manner.dry_run { None } else { scan.to_keep(order)? };
    let (forecast, store) = (Forecast::new(order, scan, &output, true)?, output.place.root());
    terminal::notes(&forecast.conversion.cube.notes);
    let mut steps = cluster::chain(order, &forecast, &args.resources, &args.storage)?;
    let here = cluster::path_text(&env::current_dir()?)?;

    let folder = (!manner.dry_run).then(|| make_folder(args.jobs_dir.as_deref())).transpose()?;
    if let Some((path, kept)) = folder.as_ref().map(|folder| folder.join("scan")).zip(kept) {
        write(&path, kept)?;
        steps[0].arguments.insert(0, format!("--scan={}", cluster::path_text(&path)?));
    }
    let scripts: Vec<String> = steps.iter().map(|step| site.script(step, &here)).collect();
    let ids = folder.as_ref().map_or(Ok(Vec::new()), |folder| submit(&site, folder, &steps, &scripts))?;

    let verb = if manner.dry_run { "Would submit" } else { "Submitted" };
    let (mut report, mut lines) = part::summary(&forecast, format!("{verb} {store}"));
    let job = |(at, step): (usize, &Step)| {
        json!({"name": step.name, "id": ids.get(at), "tasks": step.parts.unwrap_or(1), "threads": step.threads,
               "memory_bytes": step.memory, "time": site.time(step), "script": scripts[at]})
    };
    let (jobs, folder) = (Vec::from_iter(steps.iter().enumerate().map(job)), folder.map(|it| it.display().to_string()));
    merge(&mut report, json!({"store": store, "parts": args.parts, "jobs_dir": folder, "jobs": jobs}));
    if let Some(folder) = folder {
        lines.extend(steps.iter().zip(&ids).map(|(step, id)| {
            let (tasks, memory) = (step.parts.unwrap_or(1), ByteSize(step.memory));
            format!("  {:8} job {id}: {tasks} × {} threads, {memory}, {}", step.name, step.threads, site.time(step))
        }));
        lines.push(format!("Scripts and logs: {folder}\nProgress: zarrplan status {}", shell_quote(store)));
    } else {
        if !manner.json && !manner.quiet {
            _ = writeln!(terminal::stderr(), "{}", lines.join("\n"));
        }
        lines =
            steps.iter().zip(&scripts).map(|(step, script)| format!("# ==> {}.sh <==\n{script}", step.name)).collect();
    }
    Ok(manner.result(&report, &lines)?)
}

fn write(path: &Path, bytes: impl AsRef<[u8]>) -> io::Result<()> {
    fs::write(path, bytes).map_err(|cause| storage::explain("write", path.display(), cause))
}

fn make_folder(named: Option<&Path>) -> Result<PathBuf> {
    let made = match named {
        Some(folder) => fs::create_dir_all(folder).and_then(|()| std::path::absolute(folder)),
        None => tempfile::Builder::new().prefix("zarrplan-jobs-").tempdir_in(env::current_dir()?).map(|it| it.keep()),
    };
    Ok(made.map_err(|cause| storage::explain("make", "the folder for the scripts", cause))?)
}

/// Writes every script before it submits the first, and gives the jobs' ids.
fn submit(site: &Site, folder: &Path, steps: &[Step], scripts: &[String]) -> Result<Vec<String>> {
    let names: Vec<String> = steps.iter().map(|step| format!("{}.sh", step.name)).collect();
    names.iter().zip(scripts).try_for_each(|(name, script)| write(&folder.join(name), script))?;
    let mut ids = Vec::new();
    for name in &names {
        let id = site.submit(folder, name, &ids).with_context(|| match &ids[..] {
            [] => "nothing was submitted".to_owned(),
            ids => format!("only the start of the chain is in the queue ({})", ids.join(", ")),
        })?;
        ids.push(id);
    }
    Ok(ids)
}
