//! Does with datasets what the commands do: inspects, decodes, joins, plans, and makes a manifest.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use zarrplan_core::combine::{self, Contents, Lent, Options};
use zarrplan_core::dataset::{Dataset, Storage, Variable};
use zarrplan_core::filter::Decoder;
use zarrplan_core::manifest::{self, Manifest, Sources};
use zarrplan_core::read::{Cells, ReadError};
use zarrplan_core::recipe::Recipe;
use zarrplan_core::source::{Open, ReadAt};
use zarrplan_core::{grid, inspect, plan, scan};

/// A header may rightly describe terabytes that were never written. Only variables up to this size are read.
const READ_BYTES: u64 = 256 << 10;

/// Files in memory. A location is a position in the list, and any other is the first file.
pub struct Files(pub Vec<Arc<dyn ReadAt>>);

impl Open for Files {
    fn open(&self, location: &str) -> io::Result<Arc<dyn ReadAt>> {
        Ok(Arc::clone(location.parse().ok().and_then(|at: usize| self.0.get(at)).unwrap_or(&self.0[0])))
    }
}

impl Contents for Files {
    fn lend(&self, (dataset, variable): (&Dataset, &Variable), work: &mut Lent<'_>) -> Result<(), ReadError> {
        let (cells, mut decoder) = (Cells::new(dataset, variable), Decoder::default());
        if !is_small(&cells) {
            return Err(cells.unreadable("is large"));
        }
        work(&cells, &mut |cell, out| cells.read(cell, self, &mut decoder, out))
    }
}

impl Sources for Files {}

fn is_small(cells: &Cells) -> bool {
    let count = grid::volume(&grid::chunk_counts(&cells.variable.shape, &cells.shape));
    cells.variable.bytes().max(count.max(1).saturating_mul(cells.bytes().max(64))) <= READ_BYTES
}

/// Whether to go on past the parser, which takes ten times as long. Of a fuzzer's inputs, one in eight does.
pub fn goes_on(data: &[u8]) -> bool {
    !cfg!(fuzzing) || data.iter().map(|&byte| u64::from(byte)).sum::<u64>().is_multiple_of(8)
}

pub fn exercise(mut datasets: Vec<Dataset>, files: &Files, goes_on: bool) {
    for dataset in &mut datasets {
        for (at, wanted) in scan::wants_values(&dataset.variables).into_iter().enumerate() {
            let variable = &dataset.variables[at];
            if wanted && variable.values.is_none() && !matches!(variable.storage, Storage::Unsupported(_)) {
                let Ok(mut values) = files.values(&[(dataset, variable)]) else { return };
                dataset.variables[at].values = values.pop().map(Arc::new);
            }
        }
    }
    let mut decoder = Decoder::default();
    for ((dataset, variable), cell) in inspect::sample(&datasets).into_iter().step_by(3) {
        let cells = Cells::new(dataset, variable);
        if cells.bytes() <= READ_BYTES {
            _ = cells.read(&cell, files, &mut decoder, &mut vec![0; cells.bytes() as usize]);
        }
    }
    if !goes_on {
        return;
    }
    serde_json::to_writer(io::sink(), &inspect::inspect(&datasets, &HashMap::new(), files)).unwrap();

    for dataset in &mut datasets {
        dataset.variables.retain(|variable| !matches!(variable.storage, Storage::Unsupported(_)));
    }
    let Ok(cube) = combine::combine(datasets, &Options::default(), files) else { return };
    _ = plan::plan_cube(&cube, &Recipe::default());
    if cube.datasets.iter().all(|dataset| dataset.variables.iter().all(|it| is_small(&Cells::new(dataset, it))))
        && let Ok(made) = Manifest::from_cube("made", &cube, manifest::Options::default(), files)
    {
        let mut text = Vec::new();
        made.write_json(&mut text).unwrap();
        let again = manifest::read_json("again", &text[..], &|_| {}).expect("a manifest of ours can be read");
        assert_eq!(again[0].references(), made.references());
    }
}
