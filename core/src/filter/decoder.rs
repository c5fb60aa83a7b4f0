//! Runs a chunk's filters backwards.
//!
//! Each step reads the last one's output and writes to the other of two reused buffers. The last step writes to the
//! caller's buffer, so deflate and shuffle together touch each byte twice and copy none.

use super::{Codecs, Encoding, Filter, FilterError, Portable, bytes, plugins};
use crate::dataset::DataType;

/// Decodes chunks, keeping its buffers and codec contexts from one to the next.
pub struct Decoder {
    codecs: Box<dyn Codecs>,
    buffers: [Vec<u8>; 2],
}

impl Default for Decoder {
    fn default() -> Self {
        Self::new(Box::new(Portable))
    }
}

impl Decoder {
    /// A decoder that uses `codecs`.
    pub fn new(codecs: Box<dyn Codecs>) -> Self {
        Self { codecs, buffers: Default::default() }
    }

    /// Decodes one chunk, which must fill `out` exactly.
    pub fn decode(
        &mut self,
        encoding: &Encoding,
        dtype: DataType,
        filter_mask: u32,
        stored: &[u8],
        out: &mut [u8],
    ) -> Result<(), FilterError> {
        let size = dtype.size();
        let expected = match encoding.field {
            Some(field) => (out.len() / field.size).saturating_mul(field.record_size),
            None => out.len(),
        };
        // A stream that is itself filtered again may be a little longer than the elements in it.
        let room = expected.saturating_add(expected / 8 + 1024);
        let applied = |at: usize| filter_mask.checked_shr(at as u32).unwrap_or(0) & 1 == 0;
        let mut steps = encoding.filters.iter().enumerate().rev().filter(|(at, _)| applied(*at)).peekable();

        let [mut filled, mut spare] = self.buffers.each_mut();
        let (mut buffered, mut len) = (false, stored.len());
        while let Some((_, filter)) = steps.next() {
            let input = if buffered { &filled[..len] } else { &stored[..len] };
            if matches!(filter, Filter::Fletcher32 | Filter::Crc32c) {
                len = verify(filter, input)?;
            } else if steps.peek().is_some() || encoding.field.is_some() {
                if spare.len() < room {
                    // Fresh zeroed pages cost nothing until they are written.
                    *spare = Vec::new();
                    *spare = bytemuck::try_zeroed_vec(room).map_err(|()| FilterError("it is too large".into()))?;
                }
                len = undo(filter, &mut *self.codecs, input, &mut spare[..room])?;
                (filled, spare, buffered) = (spare, filled, true);
            } else if *filter == Filter::Shuffle(size) && len == expected {
                bytes::unshuffle(input, size, encoding.big_endian, out);
                return Ok(());
            } else {
                check_len(undo(filter, &mut *self.codecs, input, out)?, expected)?;
                swap_in_place(encoding, size, out);
                return Ok(());
            }
        }

        check_len(len, expected)?;
        let input = if buffered { &filled[..len] } else { &stored[..len] };
        match encoding.field {
            Some(field) => {
                for (to, record) in out.chunks_exact_mut(field.size).zip(input.chunks_exact(field.record_size)) {
                    to.copy_from_slice(&record[field.offset..][..field.size]);
                }
                swap_in_place(encoding, size, out);
            }
            None if encoding.big_endian => bytes::swap(Some(input), size, out),
            None => out.copy_from_slice(input),
        }
        Ok(())
    }
}

fn swap_in_place(encoding: &Encoding, size: usize, out: &mut [u8]) {
    if encoding.big_endian {
        bytes::swap(None, size, out);
    }
}

fn check_len(len: usize, expected: usize) -> Result<(), FilterError> {
    if len == expected { Ok(()) } else { Err(wrong_len(len, expected)) }
}

fn wrong_len(len: usize, expected: usize) -> FilterError {
    FilterError(format!("it decodes to {len} bytes where {expected} are expected"))
}

/// Undoes a filter that is no checksum into the start of `out`, and returns the length.
fn undo(filter: &Filter, codecs: &mut dyn Codecs, input: &[u8], out: &mut [u8]) -> Result<usize, FilterError> {
    let room = out.len();
    match filter {
        Filter::Zlib(_) => codecs.zlib(input, out),
        Filter::Gzip(_) => codecs.gzip(input, out),
        Filter::Zstd(_) => codecs.zstd(input, out),
        Filter::Blosc { .. } => codecs.blosc(input, out),
        Filter::Lzf => plugins::lzf(input, out),
        Filter::Szip(values) => plugins::szip(values, input, out),
        Filter::Hdf5(id, values) => plugins::decode(*id, values, codecs, input, out),
        Filter::Shuffle(size) => {
            let len = input.len();
            bytes::unshuffle(input, *size, false, out.get_mut(..len).ok_or_else(|| wrong_len(len, room))?);
            Ok(len)
        }
        Filter::Float16 { big_endian } => {
            let len = input.len().saturating_mul(2);
            bytes::widen_halves(input, *big_endian, out.get_mut(..len).ok_or_else(|| wrong_len(len, room))?);
            Ok(len)
        }
        Filter::Unknown(_) | Filter::Fletcher32 | Filter::Crc32c => {
            Err(FilterError(format!("its filter, {filter}, cannot be decoded")))
        }
    }
}

/// Checks the checksum at the end of `input`, and returns the length without it.
fn verify(checksum: &Filter, input: &[u8]) -> Result<usize, FilterError> {
    let matches = |(data, stored): &(&[u8], &[u8; 4])| match checksum {
        Filter::Crc32c => crc32c::crc32c(data).to_le_bytes() == **stored,
        _ => {
            // HDF5 before 1.6.3 swapped the bytes of each half.
            let [a, b, c, d] = hdf5_reader::checksum::fletcher32(data).to_le_bytes();
            **stored == [a, b, c, d] || **stored == [b, a, d, c]
        }
    };
    let (data, _) = input
        .split_last_chunk()
        .filter(matches)
        .ok_or_else(|| FilterError(format!("its {checksum} checksum does not match")))?;
    Ok(data.len())
}
