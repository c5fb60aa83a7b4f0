//! Reads a box of a cube's array on one thread: for coordinates, samples and other small things.

use std::ops::Range;
use std::sync::Arc;

use super::CubeVariable;
use crate::copy;
use crate::dataset::{DataType, Dataset, Strings, Values};
use crate::filter::Decoder;
use crate::grid;
use crate::read::{Cells, ReadError};
use crate::recode::RecodeError;

/// Decodes one cell of a source into a buffer, usually with [`Cells::read`].
pub type ReadSource<'a> = dyn FnMut(&Cells<'_>, &[u64], &mut [u8]) -> Result<(), ReadError> + 'a;

/// Why part of an array could not be put together.
#[derive(Debug, thiserror::Error)]
pub enum GatherError {
    /// A source could not be read.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// A source holds a value that the output has no number for.
    #[error(
        "{file}: in `{variable}`, {cause}; store it as floats (--unpack, and no --packing), or pack it for a wider range"
    )]
    #[expect(missing_docs)]
    Recode { file: String, variable: String, cause: RecodeError },
}

impl GatherError {
    /// The error for a value of `cells` that could not be recoded.
    pub fn recode(cells: &Cells<'_>, cause: RecodeError) -> Self {
        Self::Recode { file: cells.dataset.name.clone(), variable: cells.variable.path.to_string(), cause }
    }
}

impl CubeVariable {
    /// The elements of `region` as they are written, in C order. What no segment covers holds the fill.
    /// Strings come as positions in the list of all sources' strings, counted from 1.
    pub fn gather(
        &self,
        datasets: &[Dataset],
        region: &[Range<u64>],
        read: &mut ReadSource<'_>,
    ) -> Result<Vec<u8>, GatherError> {
        let size = self.dtype.size();
        let mut out = vec![0; grid::volume(&grid::extent(region)) as usize * size];
        copy::fill(&mut out, &self.dtype.bytes_of(self.fill));
        let counts = self
            .sources
            .iter()
            .map(|it| it.stored(datasets).1.values.as_ref().map_or(0, |it| it.strings().len() as u32));
        let first_strings: Vec<u32> =
            counts.scan(1, |next, count| Some(std::mem::replace(next, *next + count))).collect();
        for segment in &self.segments {
            let source = &self.sources[segment.source];
            let (dataset, variable) = source.stored(datasets);
            let Some(wanted) = segment.source_region(variable.shape.len(), region) else { continue };
            let cells = Cells::new(dataset, variable);
            let mut decoded = vec![0; cells.bytes() as usize];
            let mut recoded =
                vec![0; if source.recode.is_some() { grid::volume(&cells.shape) as usize * size } else { 0 }];
            for cell in grid::indices(&grid::touched(&wanted, &cells.shape)) {
                read(&cells, &cell, &mut decoded)?;
                if self.dtype == DataType::String {
                    let shift = |it: &mut [u8; 4]| {
                        *it = u32::from_le_bytes(*it).wrapping_add(first_strings[segment.source]).to_le_bytes()
                    };
                    decoded.as_chunks_mut().0.iter_mut().for_each(shift);
                }
                if let Some(recode) = &source.recode {
                    let inside = grid::extent(&cells.region(&cell));
                    recode
                        .apply_to_cell(&cells.shape, &inside, &decoded, &mut recoded)
                        .map_err(|it| GatherError::recode(&cells, it))?;
                }
                let data = if source.recode.is_some() { &recoded } else { &decoded };
                segment.copy(size, &grid::chunk_region(&cell, &cells.shape), data, region, &mut out);
            }
        }
        Ok(out)
    }

    /// The whole array, from sources whose values are all loaded.
    pub fn assemble(&self, datasets: &[Dataset]) -> Result<Arc<Values>, GatherError> {
        let loaded = || self.sources.iter().filter_map(|source| source.stored(datasets).1.values.as_ref());
        let untouched = self.sources.len() == 1 && self.sources[0].recode.is_none();
        if let Some(values) =
            loaded().next().filter(|_| untouched && self.sources[0].stored(datasets).1.shape == self.shape)
            && self.segments.iter().all(|segment| *segment == super::Segment::whole(0, &self.shape))
        {
            return Ok(values.clone());
        }
        let mut decoder = Decoder::default();
        let bytes = self.gather(datasets, &grid::whole(&self.shape), &mut |cells, cell, out| {
            cells.decode(cell, &[], &mut decoder, out)
        })?;
        if self.dtype != DataType::String {
            return Ok(Arc::new(Values::Fixed(self.dtype, bytes)));
        }
        let all: Strings = std::iter::once("").chain(loaded().flat_map(|it| it.strings().iter())).collect();
        Ok(Arc::new(Values::Text(all.lookup(&bytes).collect())))
    }
}
