//! Loads the small variables that combining needs: coordinates, times, bounds and scalars.

use std::collections::HashSet;
use std::sync::Arc;

use super::cache::Cache;
use super::error::Result;
use crate::cf::time::is_time_units;
use crate::dataset::{Dataset, Storage, Variable, split_path};
use crate::filter::Decoder;
use crate::grid;
use crate::read::{Cells, Stored};
use crate::size::{ByteSize, MIB};
use crate::source::ReadAt;

/// Times and bounds that are no coordinates are loaded up to this size.
const SMALL_BYTES: u64 = 8 * MIB;

/// For each variable, whether it belongs in [`Variable::values`]: coordinate variables, numeric scalars, and small
/// variables that are times or are named as the bounds of a time or a coordinate.
pub fn wants_values(variables: &[Variable]) -> Vec<bool> {
    let is_time = |variable: &Variable| variable.attrs.text("units").is_some_and(is_time_units);
    let bounded = variables.iter().filter(|variable| variable.is_coordinate() || is_time(variable));
    let bounds: HashSet<(&str, &str)> = bounded
        .flat_map(|variable| {
            let names = ["bounds", "climatology"].into_iter().filter_map(|key| variable.attrs.text(key));
            names.map(|name| (split_path(&variable.path).0, split_path(name.trim()).1))
        })
        .collect();
    let wanted = |variable: &Variable| {
        let small = variable.dtype.is_numeric() && variable.bytes() <= SMALL_BYTES;
        variable.is_coordinate()
            || small && (variable.shape.is_empty() || is_time(variable) || bounds.contains(&split_path(&variable.path)))
    };
    variables.iter().map(wanted).collect()
}

/// Fills in the values of the `wanted` variables. One that claims far more than the file could hold is refused.
pub(super) fn load(cache: &Arc<Cache>, dataset: &mut Dataset, wanted: &[bool], decoder: &mut Decoder) -> Result<()> {
    let source: Arc<dyn ReadAt> = cache.clone();
    for at in (0..wanted.len()).filter(|&at| wanted[at]) {
        let variable = &dataset.variables[at];
        if !matches!(variable.storage, Storage::Flat { .. } | Storage::Chunked(_)) {
            continue;
        }
        let cells = Cells::new(dataset, variable);
        let needed = variable.bytes().saturating_add(cells.bytes());
        if cache.afford(needed) {
            let all = grid::indices(&grid::touched(&grid::whole(&variable.shape), &cells.shape));
            let stored = all.filter_map(|cell| cells.locate(&cell)).filter(|stored| stored.file == 0);
            cache.prefetch(stored.flat_map(Stored::separate_runs))?;
            let values = cells.values(&mut |cell, out| cells.read(cell, &source, decoder, out))?;
            dataset.variables[at].values = Some(Arc::new(values));
        } else {
            let reason =
                format!("must be held in memory, and claims {}, far more than its file holds", ByteSize(needed));
            dataset.variables[at].storage = Storage::Unsupported(reason);
        }
    }
    Ok(())
}
