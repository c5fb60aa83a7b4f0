//! Writes blosc frames (<https://github.com/Blosc/c-blosc/blob/main/README_CHUNK_FORMAT.rst>).
//!
//! With zstd inside, the frame is laid out here: the C library sets up a zstd context for every block, and its
//! portable build shuffles with SSE2 alone. Other compressors go through the library.

use std::ffi::CString;

use anyhow::{Result, ensure};
use zarrplan_core::size::ByteSize;
use zarrplan_core::zarr::metadata::BLOSC_BLOCK_BYTES;
use zarrplan_core::zarr::{BloscCompressor, Codec, Shuffle};
use zstd::zstd_safe::{self, CCtx, CParameter, ParamSwitch};

use super::{shuffle, zstd_error};

const HEADER_BYTES: usize = 16;
/// Blosc stores less than this as it is, and never splits a block into streams that are shorter.
const LEAST_BYTES: usize = 128;
/// How far apart a skim looks for repeats.
const SKIM_BYTES: u32 = 255;

/// The zstd level that a blosc level stands for.
pub(super) fn zstd_level(level: u32) -> i32 {
    if level < 9 { 2 * level as i32 - 1 } else { zstd_safe::max_c_level() }
}

#[derive(Default)]
pub(super) struct Scratch {
    zstd: Option<CCtx<'static>>,
    shuffled: Vec<u8>,
}

pub(super) struct Frame {
    pub compressor: BloscCompressor,
    pub level: u32,
    pub shuffle: Shuffle,
    /// Bytes per element: 1, 2, 4 or 8.
    pub size: usize,
    /// Whether zstd looks only for long repeats, and codes nothing else.
    pub skims: bool,
}

impl Frame {
    /// Fills the empty `out`.
    pub fn write(&self, data: &[u8], scratch: &mut Scratch, out: &mut Vec<u8>) -> Result<()> {
        let bytes = ByteSize(data.len() as u64);
        ensure!(
            bytes.0 <= Codec::BLOSC_LIMIT,
            "a chunk of {bytes} is too large for blosc; use smaller chunks or --compression zstd"
        );
        out.reserve_exact(data.len() + data.len() / 64 + 1024);
        if self.compressor == BloscCompressor::Zstd && self.level > 0 && data.len() >= LEAST_BYTES {
            self.with_zstd(data, scratch, out)?;
            if out.len() < data.len() + HEADER_BYTES {
                return Ok(());
            }
            // At level 0 the library stores the bytes as they are.
            return Self { level: 0, ..*self }.with_library(data, out);
        }
        self.with_library(data, out)
    }

    fn with_library(&self, data: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let (name, room) = (CString::new(self.compressor.name())?, data.len() + HEADER_BYTES);
        out.clear();
        out.reserve_exact(room);
        let (level, shuffle, from, to) =
            (self.level as i32, self.shuffle as i32, data.as_ptr().cast(), out.as_mut_ptr().cast());
        // SAFETY: it reads `data.len()` bytes and writes at most `room`, which `out` has reserved. It returns how many.
        unsafe {
            let len = blosc_src::blosc_compress_ctx(
                level,
                shuffle,
                self.size,
                data.len(),
                from,
                to,
                room,
                name.as_ptr(),
                BLOSC_BLOCK_BYTES,
                1,
            );
            ensure!(len > 0, "blosc failed with code {len}");
            out.set_len(len as usize);
        }
        Ok(())
    }

    fn with_zstd(&self, data: &[u8], Scratch { zstd, shuffled }: &mut Scratch, out: &mut Vec<u8>) -> Result<()> {
        let zstd = zstd.get_or_insert_default();
        let level = zstd_level(self.level);
        // Level 1 keeps the match length that zstd gives a whole block, though streams are shorter. Rows of bits have
        // long matches or none, so there it also searches in strides: a fifth faster, for 1.5% in size. Zero is "default".
        let (least_match, stride) = match (level, self.shuffle) {
            _ if self.skims => (7, SKIM_BYTES),
            (1, Shuffle::Bit) => (7, 15),
            (1, _) => (7, 0),
            _ => (0, 0),
        };
        for parameter in [
            CParameter::CompressionLevel(level),
            CParameter::MinMatch(least_match),
            CParameter::TargetLength(stride),
            CParameter::LiteralCompressionMode(if self.skims { ParamSwitch::Disable } else { ParamSwitch::Enable }),
        ] {
            zstd.set_parameter(parameter).map_err(zstd_error)?;
        }
        // A shorter last block is not split, and its bits are shuffled only if it has a multiple of 8 elements.
        // Equal blocks leave next to nothing for it.
        let block_bytes = data.len() / data.len().div_ceil(BLOSC_BLOCK_BYTES) / (8 * self.size) * 8 * self.size;
        let splits = self.shuffle != Shuffle::None && block_bytes / self.size >= LEAST_BYTES;
        let flags = [0, 1, 4][self.shuffle as usize] | if splits { 0 } else { 0x10 } | 4 << 5;
        out.extend([2, 1, flags, self.size as u8]);
        out.extend([data.len(), block_bytes, 0].into_iter().flat_map(|number| (number as u32).to_le_bytes()));
        out.resize(HEADER_BYTES + 4 * data.len().div_ceil(block_bytes), 0);
        let set = |out: &mut Vec<u8>, at: usize, number: usize| {
            out[at..at + 4].copy_from_slice(&(number as u32).to_le_bytes())
        };
        shuffled.resize(shuffled.len().max(block_bytes), 0);

        for (at, block) in data.chunks(block_bytes).enumerate() {
            set(out, HEADER_BYTES + 4 * at, out.len());
            let (count, shuffled) = (block.len() / self.size, &mut shuffled[..block.len()]);
            match self.shuffle {
                Shuffle::Byte => shuffle::bytes(block, self.size, shuffled),
                Shuffle::Bit if count > 0 && count % 8 == 0 => shuffle::bits(block, self.size, shuffled),
                _ => shuffled.copy_from_slice(block),
            }
            for stream in shuffled.chunks(if splits && block.len() == block_bytes { count } else { block.len() }) {
                let start = out.len() + 4;
                out.resize(start, 0);
                out.reserve(zstd_safe::compress_bound(stream.len()));
                let mut end = std::io::Cursor::new(&mut *out);
                end.set_position(start as u64);
                // A stream as long as its input is read as stored.
                if zstd.compress2(&mut end, stream).map_err(zstd_error)? >= stream.len() {
                    out.truncate(start);
                    out.extend_from_slice(stream);
                }
                set(out, start - 4, out.len() - start);
            }
        }
        set(out, 12, out.len());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use zarrplan_core::dataset::DataType;
    use zarrplan_core::filter::Encoding;

    use super::*;
    use crate::encode::Encoder;

    #[test]
    fn the_length_of_a_chunk_has_no_bearing_on_how_well_it_compresses() {
        let (mut random, mut encoder, mut frame) = (fastrand::Rng::with_seed(1), Encoder::default(), Vec::new());
        let data: Vec<u8> =
            (0..400_000).flat_map(|_| (280.0 + f32::from(random.u8(..)) / 64.0).to_le_bytes()).collect();
        for shuffle in [Shuffle::Byte, Shuffle::Bit] {
            let shares = [131_072, 200_003, 389_340, 393_216].map(|count| {
                encoder
                    .encode(Codec::Blosc(BloscCompressor::Zstd, 1, shuffle), 4, &data[..4 * count], &mut frame)
                    .unwrap();
                frame.len() as f64 / count as f64
            });
            assert!(shares.iter().all(|share| *share < 1.02 * shares[0]), "{shares:?}");
        }
    }

    #[test]
    fn the_c_library_reads_our_frames() {
        let mut random = fastrand::Rng::with_seed(4);
        let (mut encoder, mut decoder, mut frame) = (Encoder::default(), crate::inputs::decoder(), Vec::new());
        for case in 0..300 {
            let size = 1 << random.usize(0..4);
            let count =
                if case % 20 == 0 { BLOSC_BLOCK_BYTES / size + random.usize(0..3) * 4 } else { random.usize(1..3000) };
            let noise = random.choice([0, 3, 255]).unwrap();
            let data: Vec<u8> = (0..count * size).map(|at| (at % size) as u8 ^ random.u8(..=noise)).collect();
            let codec = Codec::Blosc(
                BloscCompressor::Zstd,
                random.u32(0..4),
                [Shuffle::None, Shuffle::Byte, Shuffle::Bit][case % 3],
            );
            encoder.encode(codec, size, &data, &mut frame).unwrap();
            let (encoding, mut back) =
                (Encoding { filters: Vec::from_iter(codec.filter()), ..Encoding::default() }, vec![0; data.len()]);
            decoder.decode(&encoding, DataType::UInt8, 0, &frame, &mut back).unwrap();
            assert!(back == data && frame.len() <= data.len() + HEADER_BYTES, "{codec}, {count} elements of {size}");
        }
    }
}
