//! The `INPUT... OUT` arguments that writing commands share.

use anyhow::{Result, ensure};
use zarrplan_core::recipe::Recipe;

use super::Usage;
use crate::output::{Request, guard};
use crate::storage;

/// Where to write, and by which recipe.
pub type Stores = Vec<(Request, Recipe)>;

/// The inputs and the output.
#[derive(clap::Args, Clone, Debug)]
pub struct Ends {
    /// Files, folders, quoted globs, @list.txt or URLs; then the output, unless -o or a recipe's `outputs` names it
    #[arg(required = true, value_name = "INPUT")]
    paths: Vec<String>,
    /// The output, where it is not the last argument
    #[arg(short, long, value_name = "OUT")]
    output: Option<String>,
}

impl Ends {
    /// The inputs, and each store with its recipe: those in the recipe's `outputs`, or else the one that was typed.
    pub fn split_all(&self, overwrite: bool, recipe: &Recipe) -> Result<(&[String], Stores)> {
        let mut outputs = recipe.each_output();
        outputs.iter_mut().for_each(|(store, _)| *store = storage::at_home(store));
        if outputs.is_empty() {
            return self.split(overwrite).map(|(inputs, request)| (inputs, vec![(request, recipe.clone())]));
        }
        let stores: Vec<String> = outputs.iter().map(|(store, _)| store.clone()).collect();
        ensure!(
            self.output.is_none() && !self.paths.iter().any(|path| stores.contains(path)),
            Usage("the recipe's `outputs` names the stores; give only the inputs".into())
        );
        guard::refuse_if_they_overlap(&stores)?;
        let request = |(location, recipe)| (Request { location, overwrite, explicit: true }, recipe);
        Ok((&self.paths, outputs.into_iter().map(request).collect()))
    }

    /// As [`Self::split_all`], for a `command` that writes one store.
    pub fn split_one(&self, overwrite: bool, recipe: &Recipe, command: &str) -> Result<(&[String], Request)> {
        let message = format!("{command} writes one store; use a recipe with no `outputs`, once for each");
        ensure!(recipe.outputs.is_none(), Usage(message));
        self.split(overwrite)
    }

    /// The inputs, and where to write.
    pub fn split(&self, overwrite: bool) -> Result<(&[String], Request)> {
        let (location, inputs) = match (&self.output, self.paths.split_last()) {
            (Some(output), _) => (output, &self.paths[..]),
            (None, Some((output, inputs))) if !inputs.is_empty() => (output, inputs),
            _ => {
                return Err(Usage("the output is missing; name it after the inputs, or with -o".into()).into());
            }
        };
        ensure!(!location.is_empty(), Usage("the output's name is empty; is a shell variable unset?".into()));
        Ok((inputs, Request { location: location.clone(), overwrite, explicit: self.output.is_some() }))
    }
}
