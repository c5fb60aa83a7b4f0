//! `zarrplan plan`.

use std::io::{self, Write};

use anyhow::Result;
use zarrplan_core::dataset::DataType;
use zarrplan_core::plan::{self, Array, Report};
use zarrplan_core::recipe::{Dims, Recipe, parse_dtype};

use super::recipe_flags::{RecipeFlags, SELECTION};
use super::{Usage, plan_text};
use crate::convert::lossy;
use crate::engine::Engine;
use crate::inputs;
use crate::resources::{ResourceFlags, Resources};
use crate::storage::{self, Storage, StorageFlags};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  zarrplan plan 'era5/*.nc' --access-pattern temporal
  zarrplan plan --dims time:8760,lat:721,lon:1440 --storage cloud --frontier
  zarrplan plan era5/ --read lat:1,lon:1 --read time:30d,lat:10deg,lon:10deg@0.2 --print command")]
pub struct Args {
    /// Files, folders, quoted globs, @lists, URLs, a manifest or a store
    #[arg(value_name = "INPUT", required_unless_present_any = ["dims", "print"])]
    inputs: Vec<String>,
    /// Plan one array of these dimensions instead, such as time:8760,lat:721,lon:1440. A step after @
    /// (time:8760@1h,lat:721@0.25deg) lets reads be given in days and degrees
    #[arg(long, value_name = "DIM:N,...", conflicts_with = "inputs")]
    dims: Option<Dims>,
    /// The type of that array [default: float32]
    #[arg(long, value_name = "TYPE", requires = "dims", value_parser = parse_dtype)]
    dtype: Option<DataType>,
    /// Also list the layouts between the best for series and the best for maps
    #[arg(long, conflicts_with = "print")]
    frontier: bool,
    /// Print JSON
    #[arg(long, conflicts_with = "print")]
    json: bool,
    /// Instead of the tables, print the YAML for --config, the convert command, the `encoding` for xarray's
    /// to_zarr, or the JSON Schema of recipes
    #[arg(long, value_name = "WHAT")]
    print: Option<Print>,
    #[command(flatten)]
    recipe: RecipeFlags,
    #[command(flatten)]
    access: StorageFlags,
    #[command(flatten)]
    resources: ResourceFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Print {
    Recipe,
    Command,
    Encoding,
    Schema,
}

pub fn run(args: Args) -> Result<()> {
    let mut out = io::stdout().lock();
    let recipe = args.recipe.recipe()?;
    let arrays = match (&args.dims, args.print) {
        (None, Some(Print::Schema)) if args.inputs.is_empty() => return Ok(writeln!(out, "{:#}", Recipe::schema())?),
        (_, Some(Print::Schema)) => return Err(Usage("--print schema takes no inputs and no --dims".into()).into()),
        (Some(dims), _) => vec![described(&args, dims, &recipe)?],
        _ if !args.inputs.is_empty() => {
            let (storage, resources) = (Storage::new(&args.access), Resources::detect(&args.resources)?);
            let mut cube = inputs::load_cube(&args.inputs, &recipe.combine_options(), &storage, &resources)?;
            // Packing changes the types, and so the chunks. The true ranges are not needed for that.
            let ranges = lossy::ranges(Engine { storage: &storage, resources: &resources }, &cube, &recipe, false)?;
            lossy::apply(&mut cube, &recipe, &ranges)?;
            cube.notes.iter().try_for_each(|note| writeln!(io::stderr(), "note: {note}"))?;
            Array::of_cube(&cube)
        }
        (_, Some(Print::Recipe)) => return Ok(write!(out, "{}", recipe.to_yaml())?),
        _ => return Err(Usage("there is nothing to plan; give inputs or --dims".into()).into()),
    };
    let plan = plan::plan(&arrays, &recipe)?;
    let report = Report::new(&arrays, &recipe, &plan)?;

    // The trade is shown for the variable that fills most of the store.
    let largest = arrays.iter().zip(&plan.layouts).rev().max_by_key(|(array, _)| array.bytes_in(&array.shape()));
    let frontier = match largest.filter(|_| args.frontier) {
        Some((array, layout)) => Some((
            &array.name,
            plan::frontier(array, &recipe, layout)?.ok_or_else(|| {
                anyhow::anyhow!(
                    "`{}` has no frontier, which needs a time axis and another; leave out --frontier",
                    array.name
                )
            })?,
        )),
        None => None,
    };

    if args.json {
        let mut json = serde_json::to_value(&report)?;
        if let Some((name, frontier)) = frontier {
            json["variables"][name]["frontier"] = serde_json::to_value(frontier)?;
        }
        return Ok(writeln!(out, "{json:#}")?);
    }
    match args.print {
        Some(Print::Recipe) => write!(out, "{}", recipe.to_yaml())?,
        Some(Print::Command) => {
            // A command gets pasted into chats and scripts, where a URL's password or token does not belong.
            let shown = args.inputs.iter().map(|input| storage::redact(input).to_string());
            let inputs = if args.inputs.is_empty() { vec!["*.nc".to_owned()] } else { shown.collect() };
            writeln!(out, "{}", recipe.to_command(&inputs, "out.zarr"))?;
        }
        Some(Print::Encoding) => write!(out, "{}", report.xarray_encoding())?,
        _ => plan_text::report(&mut out, &report)?,
    }
    if let Some((name, frontier)) = frontier {
        plan_text::frontier(&mut out, name, &frontier)?;
    }
    for warning in &report.warnings {
        writeln!(io::stderr(), "warning: {warning}")?;
    }
    Ok(())
}

/// The array that `--dims` describes, with the type that it will be stored in.
fn described(args: &Args, dims: &Dims, recipe: &Recipe) -> Result<Array> {
    let passed_on = matches!(args.print, Some(Print::Recipe | Print::Command));
    if let Some(flag) = args.recipe.first_given(SELECTION).filter(|_| !passed_on) {
        return Err(Usage(format!("--{flag} acts on inputs, and --dims has none")).into());
    }
    let dtype = args.dtype.unwrap_or(DataType::Float32);
    let packed = DataType::of('i', usize::from(recipe.packing.bits() / 8));
    Ok(Array::of_dims(dims, packed.filter(|_| dtype.is_float() && recipe.packing.is_enabled()).unwrap_or(dtype)))
}
