//! `zarrplan inspect`.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};
use zarrplan_core::dataset::{Dataset, Format};
use zarrplan_core::inspect::{self, Finding, Inspection, Kind};

use super::inspect_text;
use crate::inputs::{self, Reader};
use crate::resources::{ResourceFlags, Resources};
use crate::storage::{Storage, StorageFlags};
use crate::zarr_store::ZarrStore;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  zarrplan inspect era5/2020-01.nc --attributes
  zarrplan inspect era5/
  zarrplan inspect s3://bucket/out.zarr --anonymous --json")]
pub struct Args {
    /// Files, folders, quoted globs, @list.txt, URLs, a manifest or a Zarr store
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<String>,
    /// Also print every attribute
    #[arg(long, conflicts_with = "json")]
    attributes: bool,
    /// Print JSON, with every attribute and every input of each finding
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    storage: StorageFlags,
    #[command(flatten)]
    resources: ResourceFlags,
}

pub fn run(args: Args) -> Result<()> {
    let (storage, resources) = (Storage::new(&args.storage), Resources::detect(&args.resources)?);
    let mut notes = Vec::new();
    let locations = inputs::expand(&args.inputs, &storage, &mut notes)?;
    let (datasets, mut failures) = inputs::scan_each(&locations, &storage, &resources)?;
    if datasets.is_empty() && failures.len() == 1 {
        return Err(failures.remove(0));
    }
    let mut inspection = describe(&datasets, &storage, inputs::concurrency(&locations, &resources))?;
    let unreadable = failures.iter().map(|error| Finding::new(Kind::Unreadable, None, format!("{error:#}")));
    inspection.findings.splice(..0, unreadable);
    inspection.findings.extend(notes.into_iter().map(|note| Finding::new(Kind::Conversion, None, note)));

    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&inspection)?)?;
    } else {
        inspect_text::write(&mut out, &inspection, args.attributes)?;
    }
    out.flush()?;
    ensure!(failures.is_empty(), "{} of the {} inputs cannot be read", failures.len(), locations.len());
    Ok(())
}

fn describe(datasets: &[Dataset], storage: &Storage, requests: usize) -> Result<Inspection> {
    let mut shards = HashMap::new();
    if let Some(Dataset { format: Format::Zarr(3), name, .. }) = datasets.first() {
        let arrays = ZarrStore::expect(storage, name, requests)?.hierarchy.arrays.into_iter();
        shards.extend(arrays.filter_map(|array| Some((array.variable.path.to_string(), array.layout.shards?))));
    }
    Ok(inspect::inspect(datasets, &shards, &Reader::new(storage, requests)))
}
