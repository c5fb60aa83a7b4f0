//! `zarrplan finish`.

use anyhow::Result;
use serde_json::json;

use super::manner::Manner;
use crate::cluster;
use crate::engine::Engine;
use crate::resources::{ResourceFlags, Resources};
use crate::storage::{self, Storage, StorageFlags};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The store that the parts wrote
    store: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Print no notes or summary
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    storage: StorageFlags,
}

pub fn run(args: Args) -> Result<()> {
    let (storage, resources) = (Storage::new(&args.storage), Resources::detect(&ResourceFlags::default())?);
    let notes = cluster::finish(Engine { storage: &storage, resources: &resources }, &args.store)?;
    let (store, is_new, notes) = (storage::redact(&args.store), notes.is_some(), notes.unwrap_or_default());
    let manner = Manner { dry_run: false, json: args.json, quiet: args.quiet };
    terminal::notes(&notes);
    let report = json!({"store": store, "state": "complete", "published": is_new, "notes": notes});
    Ok(manner.result(&report, &[format!("{store} is complete{}", if is_new { "" } else { " already" })])?)
}
