//! Compresses chunks, keeping each codec's context and buffers from one chunk to the next.

pub mod auto;
mod blosc;
mod shuffle;

use anyhow::{Result, anyhow};
use libdeflater::CompressionLvl;
use zarrplan_core::zarr::metadata::BLOSC_BLOCK_BYTES;
use zarrplan_core::zarr::{BloscCompressor, Codec, Shuffle};
use zstd::zstd_safe::{self, CCtx, zstd_sys};

/// What reads the output of [`Encoder::encode_spill`].
pub const SPILL_CODEC: Codec = Codec::Blosc(SPILL.compressor, SPILL.level, SPILL.shuffle);
const SPILL: blosc::Frame =
    blosc::Frame { compressor: BloscCompressor::Zstd, level: 1, shuffle: Shuffle::Byte, size: 1, skims: true };

/// One thread's compressors. Each is made on first use.
#[derive(Default)]
pub struct Encoder {
    zstd: Option<CCtx<'static>>,
    gzip: Option<(u32, libdeflater::Compressor)>,
    blosc: blosc::Scratch,
}

impl Encoder {
    /// Replaces the content of `out` with `data`, whose elements have `size` bytes, compressed.
    pub fn encode(&mut self, codec: Codec, size: usize, data: &[u8], out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        match codec {
            Codec::None => out.extend_from_slice(data),
            Codec::Zstd(level) => {
                out.reserve_exact(zstd_safe::compress_bound(data.len()));
                self.zstd.get_or_insert_default().compress(out, data, level).map_err(zstd_error)?;
            }
            Codec::Gzip(level) => {
                self.gzip.take_if(|(made_for, _)| *made_for != level);
                let new =
                    || (level, libdeflater::Compressor::new(CompressionLvl::new(level as i32).unwrap_or_default()));
                let (_, gzip) = self.gzip.get_or_insert_with(new);
                out.resize(gzip.gzip_compress_bound(data.len()), 0);
                let len = gzip.gzip_compress(data, out)?;
                out.truncate(len);
            }
            Codec::Blosc(compressor, level, shuffle) => {
                blosc::Frame { compressor, level, shuffle, size, skims: false }.write(data, &mut self.blosc, out)?;
            }
        }
        Ok(())
    }

    /// As [`Self::encode`], for data that is soon read back. It takes only the long repeats, as of exponents and
    /// masks, which is about as fast as a copy and saves a quarter or more of the disk and its time.
    pub fn encode_spill(&mut self, size: usize, data: &[u8], out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        blosc::Frame { size, ..SPILL }.write(data, &mut self.blosc, out)
    }
}

/// What one thread's contexts for `codecs` take, with chunks of `chunk_bytes`, beyond those of the usual levels.
pub fn extra_context_bytes(codecs: &[Codec], chunk_bytes: u64) -> u64 {
    let extra = |level: i32, input_bytes: u64| {
        // SAFETY: both functions only compute with the numbers that they are given.
        let estimate = |level| unsafe {
            zstd_sys::ZSTD_estimateCCtxSize_usingCParams(zstd_sys::ZSTD_getCParams(level, input_bytes.max(1), 0))
        };
        estimate(level).saturating_sub(estimate(3)) as u64
    };
    let (mut alone, mut in_blosc) = (0, 0);
    for codec in codecs {
        match *codec {
            Codec::Zstd(level) => alone = extra(level, chunk_bytes).max(alone),
            Codec::Blosc(BloscCompressor::Zstd, level, _) => {
                in_blosc = extra(blosc::zstd_level(level), BLOSC_BLOCK_BYTES as u64).max(in_blosc);
            }
            Codec::Gzip(_) | Codec::Blosc(..) | Codec::None => {}
        }
    }
    alone + in_blosc
}

fn zstd_error(code: usize) -> anyhow::Error {
    anyhow!("zstd failed: {}", zstd_safe::get_error_name(code))
}
