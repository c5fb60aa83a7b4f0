//! Finds where a variable's bytes lie, and reads the data that has no byte ranges: strings and compact datasets.

use std::sync::Arc;

use super::datatype::Class;
use super::file::File;
use super::layout::Layout;
use super::variables::Part;
use crate::dataset::{ChunkRef, Chunks, DataType, Dataset, Storage, Values, Variable};
use crate::filter::{Decoder, Encoding};
use crate::read::Cells;
use crate::scan::error::{Result, damaged};
use crate::size::{ByteSize, MIB};
use crate::source::ReadAt;
use crate::{copy, grid};

/// Strings are held in memory, which takes this many bytes for each beside its text.
const STRING_OVERHEAD: u64 = 48;
const MAX_STRING_BYTES: u64 = 2048 * MIB;

/// Says where the bytes of `variable` lie. Without `with_index`, chunked data seems never written.
pub(super) fn locate(file: &File<'_>, part: &Part<'_>, variable: &Variable, with_index: bool) -> Result<Storage> {
    let (array, shape) = (part.array, &variable.shape);
    let (outer, inner) = shape.split_at(array.space.shape.len());
    let bytes = array.space.volume() * array.datatype.size as u64;
    let is_half = matches!(part.element.class, Class::Float16 { .. });
    let whole = || shape.iter().map(|&len| len.max(1)).collect();
    let chunks = match &array.layout {
        Layout::Contiguous(Some(address)) if bytes > 0 => {
            let offset = file.locate(*address, bytes)?;
            if !is_half {
                return Ok(Storage::Flat { offset, record_stride: None });
            }
            equal_slabs(offset, shape, 2)
        }
        Layout::Compact(data) if bytes > 0 => {
            if (data.len() as u64) < bytes {
                return Err(damaged(format!("`{}` has less data than its shape needs", variable.path)));
            }
            let only = ChunkRef { number: 0, offset: 0, len: bytes, file: ChunkRef::EMBEDDED, filter_mask: 0 };
            Chunks { shape: whole(), refs: vec![only], embedded: Some(Arc::new(data.clone())), written: None }
        }
        Layout::Chunked(chunking) => {
            let mut refs = if with_index { chunking.refs(file, array, outer)? } else { Vec::new() };
            // Widening is the first filter in the list, and no chunk skips it.
            refs.iter_mut().for_each(|chunk| chunk.filter_mask <<= u32::from(is_half));
            let written = (outer != array.space.shape).then(|| [&array.space.shape, inner].concat().into());
            Chunks { shape: [&chunking.shape, inner].concat(), refs, embedded: None, written }
        }
        _ => Chunks { shape: whole(), ..Chunks::default() },
    };
    Ok(Storage::Chunked(chunks))
}

/// Contiguous data as chunks that divide it exactly, for data that needs a filter.
fn equal_slabs(offset: u64, shape: &[u64], size: u64) -> Chunks {
    let slab = grid::slab(shape, MIB).into_iter().zip(shape);
    let slab: Vec<u64> =
        slab.map(|(most, &len)| (most.div_ceil(64)..=most).rev().find(|part| len % part == 0).unwrap_or(len)).collect();
    let len = grid::volume(&slab) * size;
    let slab_at = |number| ChunkRef { number, offset: offset + number * len, len, file: 0, filter_mask: 0 };
    let refs = (0..grid::volume(shape) * size / len).map(slab_at).collect();
    Chunks { shape: slab, refs, ..Chunks::default() }
}

/// Reads a variable of strings into memory.
pub(super) fn read_strings(
    file: &File<'_>,
    source: &Arc<dyn ReadAt>,
    part: &Part<'_>,
    dataset: &Dataset,
    variable: &Variable,
    decoder: &mut Decoder,
) -> Result<std::result::Result<Values, String>> {
    // Each element is read as a row of bytes, by the code that reads numbers.
    let size = part.element.size;
    let mut raw = Variable {
        shape: [&variable.shape[..], &[size as u64]].concat(),
        dtype: DataType::UInt8,
        encoding: Arc::new(Encoding {
            unwritten: crate::dataset::Number::Int(0),
            ..Encoding::clone(&variable.encoding)
        }),
        ..variable.clone()
    };
    raw.storage = locate(file, part, &raw, true)?;
    let cells = Cells::new(dataset, &raw);
    let needed = grid::volume(&variable.shape).saturating_mul(STRING_OVERHEAD + size as u64);
    if needed > MAX_STRING_BYTES || !file.cache.afford(needed.saturating_add(cells.bytes())) {
        return Ok(Err(format!("holds too many strings: they would take {} of memory", ByteSize(needed))));
    }
    let bytes = cells.values(&mut |cell, out| {
        cells.read(cell, source, decoder, out)?;
        if let (Some(fill), None, Layout::Chunked(_) | Layout::Contiguous(_)) =
            (part.fill(), cells.locate(cell), &part.array.layout)
        {
            copy::fill(out, fill);
        }
        Ok(())
    })?;
    let fill = part.fill().map(|fill| part.element.text(file, fill)).transpose()?.flatten().unwrap_or_default();
    let string = |element| match part.element.text(file, element)? {
        Some(string) => Ok(string),
        None => file.cache.spend(fill.len() as u64).map(|()| fill.clone()),
    };
    Ok(Ok(Values::Text(bytes.bytes().chunks_exact(size).map(string).collect::<Result<_>>()?)))
}
