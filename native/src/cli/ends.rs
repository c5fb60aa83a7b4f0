//! The `INPUT... OUT` arguments that writing commands share.

use anyhow::Result;

use super::Usage;
use crate::output::Request;

/// The inputs and the output.
#[derive(clap::Args, Clone, Debug)]
pub struct Ends {
    /// Files, folders, quoted globs, @list.txt or URLs; then the output, unless -o names it
    #[arg(required = true, value_name = "INPUT")]
    paths: Vec<String>,
    /// The output, where it is not the last argument
    #[arg(short, long, value_name = "OUT")]
    output: Option<String>,
}

impl Ends {
    /// The inputs, and where to write.
    pub fn split(&self, overwrite: bool) -> Result<(&[String], Request)> {
        let (location, inputs) = match (&self.output, self.paths.split_last()) {
            (Some(output), _) => (output, &self.paths[..]),
            (None, Some((output, inputs))) if !inputs.is_empty() => (output, inputs),
            _ => {
                return Err(
                    Usage("the output is missing; name it after the inputs, as in `in.nc out.zarr`".into()).into()
                );
            }
        };
        anyhow::ensure!(!location.is_empty(), Usage("the output's name is empty; is a shell variable unset?".into()));
        Ok((inputs, Request { location: location.clone(), overwrite, explicit: self.output.is_some() }))
    }
}
