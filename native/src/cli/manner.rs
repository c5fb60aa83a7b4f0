//! The flags that every writing command has, and the printing that obeys them.

use std::io::{self, Write};

use serde_json::Value;

use crate::terminal;

/// Whether a command writes, and how it reports. Each command words the help of `--dry-run` for itself.
#[derive(clap::Args, Clone, Copy, Default)]
pub struct Manner {
    /// Write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// Print no progress, notes or summary
    #[arg(short, long)]
    pub quiet: bool,
}

impl Manner {
    /// Prints the result, for programs or for people. That of a dry run is all that it is for, and is never left out.
    pub fn result(self, report: &Value, lines: &[String]) -> io::Result<()> {
        match self {
            Self { json: true, .. } => writeln!(terminal::stdout(), "{report:#}"),
            Self { quiet: true, dry_run: false, .. } => Ok(()),
            _ => writeln!(terminal::stdout(), "{}", lines.join("\n")),
        }
    }
}

/// Adds the entries of `more` to `report`.
pub fn merge(report: &mut Value, more: Value) {
    if let (Value::Object(report), Value::Object(more)) = (report, more) {
        report.extend(more);
    }
}
