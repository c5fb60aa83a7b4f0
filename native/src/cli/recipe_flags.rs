//! The flags that make a recipe, built from core's table so that the web page's URL cannot drift from them.
//!
//! A command flattens the groups that it acts on, so a flag that it would ignore does not parse.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use zarrplan_core::recipe::{FLAGS, Flag, FlagGroup, Recipe, TARGET_VARIABLE, Takes};
use zarrplan_core::size::{ByteSize, MIB};

use super::Usage;
use crate::terminal;

/// Selection and joining.
pub const SELECTION: u8 = bit(FlagGroup::Selection);
/// Chunks and shards.
pub const LAYOUT: u8 = bit(FlagGroup::Layout);
/// Format, codec and precision.
pub const ENCODING: u8 = bit(FlagGroup::Encoding);
/// The span of a template.
pub const TEMPLATE: u8 = bit(FlagGroup::Template);
/// What an append extends.
pub const APPEND: u8 = bit(FlagGroup::Append);

const LARGEST_FILE: u64 = MIB;

const fn bit(group: FlagGroup) -> u8 {
    1 << group as u8
}

/// `--config` and the flags of some groups: `#[command(flatten)] recipe: RecipeFlags<{ SELECTION | LAYOUT }>`.
/// The default is what `convert` takes.
#[derive(Clone, Debug, Default)]
pub struct RecipeFlags<const GROUPS: u8 = { SELECTION | LAYOUT | ENCODING }> {
    config: Option<PathBuf>,
    given: Vec<(&'static str, String)>,
}

impl<const GROUPS: u8> RecipeFlags<GROUPS> {
    /// The recipe: flags, then the file, then the environment. Notes on the file's keys go to stderr.
    pub fn recipe(&self) -> Result<Recipe> {
        let mut recipe = Recipe::default();
        for (flag, text) in &self.given {
            recipe.set(flag, text).map_err(|error| Usage(format!("--{flag}: {error}")))?;
        }
        recipe.check().map_err(|error| Usage(error.0))?;
        if let Some(path) = &self.config {
            recipe = recipe.or(read_file(path).with_context(|| format!("cannot use the recipe {}", path.display()))?);
        }
        if GROUPS & LAYOUT != 0 && recipe.target().is_none() {
            recipe = recipe.or(environment().context(TARGET_VARIABLE)?);
        }
        let packing = &recipe.packing;
        if packing.enabled.is_none() && (packing.exclude.is_some() || packing.auto_buffer_factor.is_some()) {
            ensure!(
                packing.is_enabled(),
                Usage("packing is off, so its settings would do nothing; add --packing".into())
            );
        }
        terminal::notes(recipe.notes());
        Ok(recipe)
    }

    /// The first flag of these groups that was typed, without its dashes.
    pub fn first_given(&self, groups: u8) -> Option<&'static str> {
        let given = |flag: &&Flag| bit(flag.group) & groups != 0 && self.given.iter().any(|it| it.0 == flag.name);
        FLAGS.iter().find(given).map(|flag| flag.name)
    }

    /// Whether the flag of this name was typed.
    pub fn is_given(&self, flag: &str) -> bool {
        self.given.iter().any(|it| it.0 == flag)
    }

    fn flags() -> impl Iterator<Item = &'static Flag> {
        FLAGS.iter().filter(|flag| bit(flag.group) & GROUPS != 0)
    }
}

fn read_file(path: &Path) -> Result<Recipe> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is over {}; --config takes a YAML file", ByteSize(LARGEST_FILE));
    Ok(Recipe::from_yaml(str::from_utf8(&bytes).context("it is not UTF-8 text; save it as UTF-8")?)?)
}

fn environment() -> Result<Recipe> {
    let mut recipe = Recipe::default();
    if let Some(text) = std::env::var_os(TARGET_VARIABLE).filter(|text| !text.is_empty()) {
        recipe.set("target-chunk-size-mb", &text.to_string_lossy())?;
        recipe.check()?;
    }
    Ok(recipe)
}

fn argument(flag: &Flag) -> Arg {
    let heading = match flag.group {
        FlagGroup::Selection => "Selection and joining",
        FlagGroup::Layout => "Layout",
        FlagGroup::Encoding => "Encoding",
        FlagGroup::Template | FlagGroup::Append => "Time",
    };
    let arg = Arg::new(flag.name).long(flag.name).help(flag.help).help_heading(heading);
    match flag.takes {
        Takes::Nothing => {
            let switch = arg.num_args(0..=1).require_equals(true).default_missing_value("true");
            switch.value_name("false").value_parser(["true", "false"]).hide_possible_values(true)
        }
        Takes::One(value) => arg.value_name(value),
        Takes::Optional(value, default) => arg.value_name(value).num_args(0..=1).default_missing_value(default),
        Takes::Many(value) => arg.value_name(value).action(ArgAction::Append),
    }
}

impl<const GROUPS: u8> Args for RecipeFlags<GROUPS> {
    fn augment_args(command: Command) -> Command {
        let config = Arg::new("config").long("config").value_name("FILE").value_parser(value_parser!(PathBuf));
        let config = config.help("Read settings from a YAML recipe, ours or zarrio's. Flags outrank it");
        command.arg(config).args(Self::flags().map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const GROUPS: u8> FromArgMatches for RecipeFlags<GROUPS> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |flag: &'static Flag| {
            matches.get_many::<String>(flag.name).into_iter().flatten().map(|text| (flag.name, text.clone()))
        };
        Ok(Self { config: matches.get_one("config").cloned(), given: Self::flags().flat_map(values).collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
