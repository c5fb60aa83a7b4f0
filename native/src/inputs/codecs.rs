//! The fast C decompressors: libdeflate, zstd and blosc.

use zarrplan_core::filter::{Codecs, Decoder, FilterError, Portable};

/// A decoder that uses the fast decompressors. Make one for each thread and keep it.
pub fn decoder() -> Decoder {
    Decoder::new(Box::<Fast>::default())
}

/// Each context is made on first use.
#[derive(Default)]
struct Fast {
    deflate: Option<libdeflater::Decompressor>,
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl Codecs for Fast {
    fn zlib(&mut self, stored: &[u8], out: &mut [u8]) -> Result<usize, FilterError> {
        self.deflate.get_or_insert_default().zlib_decompress(stored, out).map_err(|_| FilterError::damaged("deflate"))
    }

    fn gzip(&mut self, stored: &[u8], out: &mut [u8]) -> Result<usize, FilterError> {
        // libdeflate stops after the first member, which is all there is only if it fills the chunk.
        match self.deflate.get_or_insert_default().gzip_decompress(stored, out) {
            Ok(len) if len == out.len() => Ok(len),
            _ => Portable.gzip(stored, out),
        }
    }

    fn zstd(&mut self, stored: &[u8], out: &mut [u8]) -> Result<usize, FilterError> {
        self.zstd.get_or_insert_default().decompress_to_buffer(stored, out).map_err(|_| FilterError::damaged("zstd"))
    }

    fn blosc(&mut self, stored: &[u8], out: &mut [u8]) -> Result<usize, FilterError> {
        const SNAPPY: u8 = 2;
        // The C library is built without snappy, which would need a C++ compiler.
        if stored.get(2).is_some_and(|flags| flags >> 5 == SNAPPY) {
            return Portable.blosc(stored, out);
        }
        let frame_len = stored.get(12..16).and_then(|len| len.try_into().ok()).map(u32::from_le_bytes);
        let frame =
            frame_len.and_then(|len| stored.get(..len as usize)).ok_or_else(|| FilterError::damaged("blosc"))?;
        let mut len = 0;
        // SAFETY: validation reads at most `frame.len()` bytes, and once it passes, decompression reads only within
        // the frame. It writes at most the given length, which `out` has.
        let written = unsafe {
            if blosc_src::blosc_cbuffer_validate(frame.as_ptr().cast(), frame.len(), &raw mut len) != 0
                || len > out.len()
            {
                return Err(FilterError::damaged("blosc"));
            }
            blosc_src::blosc_decompress_ctx(frame.as_ptr().cast(), out.as_mut_ptr().cast(), len, 1)
        };
        usize::try_from(written).map_err(|_| FilterError::damaged("blosc"))
    }
}
