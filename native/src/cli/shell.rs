//! `zarrplan completions` and `zarrplan man`, both made from the definitions that `--help` is made from.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(zarrplan completions bash)    # in ~/.bashrc
  source <(zarrplan completions zsh)     # in ~/.zshrc, after compinit
  zarrplan completions fish > ~/.config/fish/completions/zarrplan.fish")]
pub struct CompletionsArgs {
    /// The shell to write for
    shell: Shell,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  zarrplan man ~/.local/share/man/man1")]
pub struct ManArgs {
    /// The folder for zarrplan.1, zarrplan-convert.1 and so on
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn completions(args: CompletionsArgs) -> Result<()> {
    // `generate` panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "zarrplan", &mut script);
    Ok(terminal::stdout().write_all(&script)?)
}

pub fn man(ManArgs { folder }: ManArgs) -> Result<()> {
    fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(writeln!(terminal::stdout(), "Wrote the man pages to {}", folder.display())?)
}
