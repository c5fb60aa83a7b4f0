//! Arrays of strings.

use std::io::Read;

use super::{Array, ParseError};
use crate::dataset::{DataType, MAX_STRINGS, Storage, Values};
use crate::filter::{Decoder, Encoding, Filter};
use crate::grid;
use crate::size::{ByteSize, MIB, grouped, limit};

/// The most decoded bytes in an array of strings, which is held in memory.
const MAX_TEXT_BYTES: u64 = limit(2048 * MIB);

/// Marks the arrays of strings for which there is no room as unsupported. A few bytes can declare any number.
pub(super) fn ration(arrays: &mut [Array]) {
    let mut room = MAX_STRINGS;
    for array in arrays.iter_mut().filter(|array| array.text.is_some()) {
        let count = grid::volume(&array.variable.shape).max(grid::volume(&array.layout.chunks));
        match room.checked_sub(count.saturating_mul(1 + array.unwritten_text.len() as u64 / 16)) {
            Some(left) => room = left,
            None => {
                let most = grouped(MAX_STRINGS);
                let reason = format!("takes its store past the limit of {most} strings, which are held in memory");
                array.variable.storage = Storage::Unsupported(reason);
            }
        }
    }
}

/// How strings lie in a decompressed chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextLayout {
    /// `vlen-utf8`: a count, then a length and the bytes of each.
    Vlen,
    /// This many bytes each, padded with zeros.
    Bytes(usize),
    /// This many bytes of UTF-32 each, padded with zeros.
    Utf32(usize),
}

impl TextLayout {
    /// The inverse of [`Self::split`], in little-endian order. Fails with the first string that is too long.
    pub fn join<'a>(self, strings: impl ExactSizeIterator<Item = &'a str>) -> Result<Vec<u8>, &'a str> {
        let (Self::Bytes(width) | Self::Utf32(width)) = self else {
            return Ok(crate::zarr::metadata::encode_strings(strings));
        };
        let mut bytes = Vec::new();
        for string in strings {
            let end = bytes.len() + width;
            match self {
                Self::Utf32(_) => bytes.extend(string.chars().flat_map(|it| u32::from(it).to_le_bytes())),
                _ => bytes.extend(string.as_bytes()),
            }
            if bytes.len() > end {
                return Err(string);
            }
            bytes.resize(end, 0);
        }
        Ok(bytes)
    }

    /// The `count` strings in a decompressed chunk.
    pub fn split(self, bytes: &[u8], count: u64, big_endian: bool) -> Result<Vec<String>, ParseError> {
        let utf8 = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).ok();
        let unit = if big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let utf32 = |bytes: &[u8]| bytes.as_chunks().0.iter().map(|it| char::from_u32(unit(*it))).collect();
        let trim = |text: String| text.trim_end_matches('\0').to_owned();
        let strings: Option<Vec<String>> = match self {
            Self::Bytes(width) | Self::Utf32(width) if count.checked_mul(width as u64) != Some(bytes.len() as u64) => {
                None
            }
            Self::Bytes(width) => bytes.chunks(width).map(|item| utf8(item).map(trim)).collect(),
            Self::Utf32(width) => bytes.chunks(width).map(|item| Option::map(utf32(item), trim)).collect(),
            Self::Vlen => {
                let mut rest = bytes;
                let length = |rest: &mut &[u8]| Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?));
                length(&mut rest).filter(|stated| u64::from(*stated) == count).and_then(|stated| {
                    (0..stated)
                        .map(|_| length(&mut rest).and_then(|len| utf8(rest.split_off(..len as usize)?)))
                        .collect()
                })
            }
        };
        strings.ok_or_else(|| ParseError(format!("it does not hold {count} Unicode strings")))
    }
}

impl Array {
    /// Reads an array of strings from the stored bytes of its chunks, each with its C-order number.
    pub fn strings<B: AsRef<[u8]>>(
        &self,
        chunks: impl IntoIterator<Item = (u64, B)>,
        decoder: &mut Decoder,
    ) -> Result<Values, ParseError> {
        let (shape, chunk_shape) = (&self.variable.shape, &self.layout.chunks);
        let (path, encoding) = (&self.variable.path, &self.variable.encoding);
        let layout = self.text.ok_or_else(|| ParseError(format!("`{path}` does not hold strings")))?;
        if let Storage::Unsupported(reason) = &self.variable.storage {
            return Err(ParseError(format!("`{path}` {reason}")));
        }
        let mut all = vec![self.unwritten_text.clone(); grid::volume(shape) as usize];
        let (counts, mut room) = (grid::chunk_counts(shape, chunk_shape), MAX_TEXT_BYTES);
        for (number, stored) in chunks {
            let cell = grid::unravel(number, &counts);
            let mut filters = encoding.filters.iter().rev();
            let strings = filters
                .try_fold(stored.as_ref().to_vec(), |bytes, filter| undo(filter, &bytes, room, decoder))
                .and_then(|bytes| {
                    room.checked_sub(bytes.len() as u64).map(|left| room = left).map(|()| bytes).ok_or_else(too_large)
                })
                .and_then(|bytes| layout.split(&bytes, grid::volume(chunk_shape), encoding.big_endian))
                .map_err(|cause| ParseError(format!("chunk {cell:?} of `{path}` cannot be read: {cause}")))?;
            for (index, string) in grid::indices(&grid::chunk_region(&cell, chunk_shape)).zip(strings) {
                if index.iter().zip(shape).all(|(at, len)| at < len) {
                    all[grid::ravel(&index, shape) as usize] = string;
                }
            }
        }
        Ok(Values::Text(all.into_iter().collect()))
    }
}

fn too_large() -> ParseError {
    ParseError(format!("with it, the strings pass the limit of {}", ByteSize(MAX_TEXT_BYTES)))
}

/// Undoes one filter where, unlike for numbers, the decoded length is only known to be at most `room`.
fn undo(filter: &Filter, stored: &[u8], room: u64, decoder: &mut Decoder) -> Result<Vec<u8>, ParseError> {
    let damaged = |cause: &dyn std::fmt::Display| ParseError(cause.to_string());
    let stream = |reader: &mut dyn Read| {
        let mut bytes = Vec::new();
        reader.take(room + 1).read_to_end(&mut bytes).map_err(|cause| damaged(&cause))?;
        if bytes.len() as u64 > room { Err(too_large()) } else { Ok(bytes) }
    };
    let len = match filter {
        Filter::Zlib(_) => return stream(&mut flate2::read::ZlibDecoder::new(stored)),
        Filter::Gzip(_) => return stream(&mut flate2::read::MultiGzDecoder::new(stored)),
        Filter::Zstd(_) => {
            return stream(&mut ruzstd::decoding::StreamingDecoder::new(stored).map_err(|cause| damaged(&cause))?);
        }
        Filter::Blosc { .. } => DataType::UInt32.read(stored.get(4..8).ok_or("it is cut short")?).as_f64() as usize,
        Filter::Crc32c | Filter::Fletcher32 => stored.len().saturating_sub(4),
        _ => stored.len(),
    };
    if len as u64 > room {
        return Err(too_large());
    }
    let (mut bytes, encoding) = (vec![0; len], Encoding { filters: vec![filter.clone()], ..Encoding::default() });
    decoder.decode(&encoding, DataType::UInt8, 0, stored, &mut bytes).map_err(|cause| damaged(&cause))?;
    Ok(bytes)
}
