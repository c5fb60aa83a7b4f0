//! `zarrplan resources`.

use std::io::Write;

use anyhow::Result;
use zarrplan_core::size::ByteSize;

use crate::resources::{self, ResourceFlags, Resources};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    resources: ResourceFlags,
}

pub fn run(args: Args) -> Result<()> {
    let found = Resources::detect(&args.resources)?;
    terminal::notes(found.notes.iter());
    let mut out = terminal::stdout();
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&found)?)?);
    }
    let budget_from = if args.resources.memory.is_some() { "--memory" } else { "memory less a reserve" };
    let free = ByteSize(resources::free_space(&found.temp_dir)?);
    let in_ram = if found.temp_in_ram { "; in RAM, so it counts against the budget" } else { "" };
    let [buckets, web, files] = ["s3://", "https://", "/"].map(|location| found.requests_for(location));
    writeln!(out, "threads   {} ({})", found.threads, found.threads_from)?;
    writeln!(out, "memory    {} ({})", ByteSize(found.memory_bytes), found.memory_from)?;
    writeln!(out, "budget    {} ({budget_from})", ByteSize(found.budget_bytes))?;
    writeln!(out, "spill     {} ({free} free{in_ram})", found.temp_dir.display())?;
    writeln!(out, "requests  {buckets} to buckets, {web} to web servers, {files} to files")?;
    Ok(())
}
