//! The decompressors that have a faster implementation outside this crate.

use std::io::Read;

use super::FilterError;

/// Decompressors. Each fills the start of `out` and returns how many bytes it wrote.
///
/// The defaults are pure Rust, and keep no state between calls.
pub trait Codecs: Send {
    /// Inflates a zlib stream.
    fn zlib(&mut self, stored: &[u8], out: &mut [u8]) -> Result<usize, FilterError> {
        drain(flate2::bufread::ZlibDecoder::new(stored), out, "deflate")
    }

    /// Inflates gzip members.
    fn gzip(&mut self, stored: &[u8], out: &mut [u8]) -> Result<usize, FilterError> {
        drain(flate2::bufread::MultiGzDecoder::new(stored), out, "gzip")
    }

    /// Decompresses zstd frames.
    fn zstd(&mut self, stored: &[u8], out: &mut [u8]) -> Result<usize, FilterError> {
        ruzstd::decoding::FrameDecoder::new().decode_all(stored, out).map_err(|_| FilterError::damaged("zstd"))
    }

    /// Decompresses a blosc frame.
    fn blosc(&mut self, stored: &[u8], out: &mut [u8]) -> Result<usize, FilterError> {
        let len = blusc::blosc1_cbuffer_validate(stored, stored.len()).ok().filter(|&len| len <= out.len());
        len.and_then(|len| usize::try_from(blusc::blosc1_decompress(stored, &mut out[..len])).ok())
            .ok_or_else(|| FilterError::damaged("blosc"))
    }
}

/// The pure-Rust codecs.
pub struct Portable;

impl Codecs for Portable {}

/// Reads `stream` to its end, which must come before `out` overflows.
pub(super) fn drain(mut stream: impl Read, out: &mut [u8], format: &str) -> Result<usize, FilterError> {
    match std::io::copy(&mut stream, &mut &mut *out) {
        Ok(len) => Ok(len as usize),
        Err(_) => Err(FilterError::damaged(format)),
    }
}
