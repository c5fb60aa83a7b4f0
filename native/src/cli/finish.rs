//! `zarrplan finish`.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;

use crate::cluster;
use crate::engine::Engine;
use crate::resources::{ResourceFlags, Resources};
use crate::storage::{self, Storage, StorageFlags};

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
    for note in notes.iter().filter(|_| !args.quiet) {
        writeln!(io::stderr(), "note: {note}")?;
    }
    if args.json {
        writeln!(
            io::stdout(),
            "{:#}",
            json!({"store": store, "state": "complete", "published": is_new, "notes": notes})
        )?;
    } else if !args.quiet {
        writeln!(io::stdout(), "{store} is complete{}", if is_new { "" } else { " already" })?;
    }
    Ok(())
}
