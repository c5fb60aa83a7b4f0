//! Encodes the few chunks that a manifest must hold itself, so that they decode like the source's own.

use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};

use crate::filter::{Encoding, Filter};
use crate::zarr::metadata::numcodec;

/// The fastest level that fits its codes to the data.
const LEVEL: Compression = Compression::new(2);

/// Why Zarr readers cannot decode chunks of `bytes` bytes that are stored in this way, if they cannot.
/// The text ends the sentence "the variable ...".
pub(super) fn obstacle(encoding: &Encoding, bytes: u64) -> Option<String> {
    if encoding.field.is_some() {
        return Some("is a field of a compound type".into());
    }
    let mut len = Some(bytes);
    for filter in &encoding.filters {
        match filter {
            Filter::Blosc { cname, .. } if cname == "snappy" => return Some("uses blosc with snappy".into()),
            // numcodecs unshuffles only whole elements, and netCDF-C puts its 4-byte checksum before the shuffle.
            Filter::Shuffle(size @ 2..) if len.is_none_or(|len| len % *size as u64 != 0) => {
                return Some("was shuffled after a checksum or a compressor".into());
            }
            Filter::Shuffle(_) => {}
            Filter::Fletcher32 | Filter::Crc32c => len = len.map(|len| len.saturating_add(4)),
            _ if numcodec(filter).is_some() => len = None,
            _ => return Some(format!("uses the filter {filter}")),
        }
    }
    None
}

/// Encodes little-endian elements of `size` bytes, for an encoding that has no [`obstacle`].
pub(super) fn encode(encoding: &Encoding, size: usize, mut bytes: Vec<u8>) -> Vec<u8> {
    if encoding.big_endian {
        bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    encoding.filters.iter().fold(bytes, |mut bytes, filter| match *filter {
        Filter::Shuffle(size @ 2..) => {
            let mut planes = Vec::with_capacity(bytes.len());
            (0..size).for_each(|at| planes.extend(bytes.chunks_exact(size).map(|element| element[at])));
            planes
        }
        Filter::Zlib(_) => zlib(&bytes),
        Filter::Gzip(_) => {
            let mut encoder = GzEncoder::new(Vec::new(), LEVEL);
            encoder.write_all(&bytes).and_then(|()| encoder.finish()).expect("a vector takes any bytes")
        }
        Filter::Zstd(_) => zstd(&bytes),
        Filter::Blosc { .. } => blosc(&bytes),
        Filter::Fletcher32 | Filter::Crc32c => {
            let sum = if *filter == Filter::Crc32c {
                crc32c::crc32c(&bytes)
            } else {
                hdf5_reader::checksum::fletcher32(&bytes)
            };
            bytes.extend(sum.to_le_bytes());
            bytes
        }
        _ => bytes,
    })
}

fn zlib(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), LEVEL);
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("a vector takes any bytes")
}

/// A zstd frame that states its length, which numcodecs before 0.16 needs. A block of one repeated byte shrinks to
/// that byte, and the others are stored as they are.
fn zstd(bytes: &[u8]) -> Vec<u8> {
    const BLOCK: usize = 128 << 10;
    // The magic number, "an 8-byte length follows", and a window of one block.
    let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, 0xc0, 0x38];
    frame.extend((bytes.len() as u64).to_le_bytes());
    for (at, block) in bytes.chunks(BLOCK).enumerate() {
        let (last, run) = ((at + 1) * BLOCK >= bytes.len(), block.iter().all(|byte| *byte == block[0]));
        frame.extend(&((block.len() as u32) << 3 | u32::from(run) << 1 | u32::from(last)).to_le_bytes()[..3]);
        frame.extend(if run { &block[..1] } else { block });
    }
    frame
}

/// A blosc frame of one unshuffled zlib block. A frame describes itself, so it may differ from its neighbours.
fn blosc(bytes: &[u8]) -> Vec<u8> {
    const ZLIB_UNSPLIT: u8 = 3 << 5 | 0x10;
    const COPIED: u8 = 0x02;
    let (block, word) = (zlib(bytes), |len: usize| (len as u32).to_le_bytes());
    let (flags, body) = match block.len() + 8 < bytes.len() {
        true => (ZLIB_UNSPLIT, [&word(20), &word(block.len()), &block[..]].concat()),
        false => (ZLIB_UNSPLIT | COPIED, bytes.to_vec()),
    };
    [&[2, 1, flags, 1], &word(bytes.len()), &word(bytes.len()), &word(16 + body.len()), &body[..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dataset::DataType;
    use crate::filter::Decoder;

    #[test]
    fn what_is_encoded_decodes() {
        let blosc = Filter::Blosc { cname: "lz4".into(), clevel: 5, shuffle: 1 };
        let all = [Filter::Shuffle(4), Filter::Zlib(1), Filter::Gzip(1), Filter::Zstd(3), blosc, Filter::Fletcher32];
        let (mut rng, mut tried) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..200 {
            let filters = (0..rng.usize(..3)).map(|_| rng.choice(&all).unwrap().clone()).collect();
            let encoding = Encoding { filters, big_endian: rng.bool(), ..Encoding::default() };
            let (len, most) = (4 * *rng.choice(&[1, 7, 500, 33_000]).unwrap(), *rng.choice(&[0, 3, 255]).unwrap());
            let bytes: Vec<u8> = (0..len).map(|_| rng.u8(..=most)).collect();
            if obstacle(&encoding, len as u64).is_none() {
                let (stored, mut out) = (encode(&encoding, 4, bytes.clone()), vec![0; len]);
                Decoder::default().decode(&encoding, DataType::Int32, 0, &stored, &mut out).unwrap();
                assert!(out == bytes, "{encoding:?}");
                tried += 1;
            }
        }
        assert!(tried > 150);
    }
}
