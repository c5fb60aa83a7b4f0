//! The rarer HDF5 filters, by their [registered numbers](https://github.com/HDFGroup/hdf5_plugins).

use std::io::Read;

use hdf5_reader::filters::{nbit, scaleoffset, szip};

use super::codecs::drain;
use super::{Codecs, FilterError, bytes};

const NBIT: u16 = 5;
const SCALE_OFFSET: u16 = 6;
const BZIP2: u16 = 307;
const LZ4: u16 = 32004;
const BITSHUFFLE: u16 = 32008;

/// The name of a filter that [`decode`] knows.
pub(super) fn name(id: u16) -> Option<&'static str> {
    let names =
        [(NBIT, "nbit"), (SCALE_OFFSET, "scaleoffset"), (BZIP2, "bzip2"), (LZ4, "lz4"), (BITSHUFFLE, "bitshuffle")];
    names.into_iter().find_map(|(known, name)| (known == id).then_some(name))
}

/// Undoes filter `id` into the start of `out` and returns the length.
pub(super) fn decode(
    id: u16,
    values: &[u32],
    codecs: &mut dyn Codecs,
    stored: &[u8],
    out: &mut [u8],
) -> Result<usize, FilterError> {
    let len = match id {
        NBIT => place(nbit::decompress_with_limit(stored, values, out.len()).ok(), out),
        SCALE_OFFSET => place(scaleoffset::decompress_with_limit(stored, values, out.len()).ok(), out),
        BZIP2 => return drain(bzip2::bufread::BzDecoder::new(stored), out, "bzip2"),
        LZ4 => lz4(stored, out),
        BITSHUFFLE => bitshuffle(values, codecs, stored, out),
        _ => None,
    };
    len.ok_or_else(|| FilterError::damaged(name(id).unwrap_or("filtered")))
}

pub(super) fn szip(values: &[u32; 4], stored: &[u8], out: &mut [u8]) -> Result<usize, FilterError> {
    place(szip::decompress_with_limit(stored, values, out.len()).ok(), out).ok_or_else(|| FilterError::damaged("szip"))
}

pub(super) fn lzf(stored: &[u8], out: &mut [u8]) -> Result<usize, FilterError> {
    place(lzf::decompress(stored, out.len()).ok(), out).ok_or_else(|| FilterError::damaged("lzf"))
}

fn place(decoded: Option<Vec<u8>>, out: &mut [u8]) -> Option<usize> {
    let decoded = decoded?;
    out.get_mut(..decoded.len())?.copy_from_slice(&decoded);
    Some(decoded.len())
}

/// The framing that the LZ4 and bitshuffle filters share: big-endian sizes, and blocks that each follow their length.
struct Frames<'a>(&'a [u8]);

impl<'a> Frames<'a> {
    fn number<const N: usize>(&mut self) -> Option<usize> {
        let bytes = self.0.split_off(..N)?;
        usize::try_from(bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))).ok()
    }

    /// The decoded size of the whole and of a block.
    fn sizes(&mut self) -> Option<(usize, usize)> {
        Some((self.number::<8>()?, self.number::<4>().filter(|&block| block > 0)?))
    }

    fn block(&mut self) -> Option<&'a [u8]> {
        let len = self.number::<4>()?;
        self.0.split_off(..len)
    }
}

fn lz4(stored: &[u8], out: &mut [u8]) -> Option<usize> {
    let mut frames = Frames(stored);
    let (total, block_size) = frames.sizes()?;
    for to in out.get_mut(..total)?.chunks_mut(block_size) {
        match frames.block()? {
            raw if raw.len() == to.len() => to.copy_from_slice(raw),
            block => _ = lz4_flex::block::decompress_into(block, to).ok().filter(|&len| len == to.len())?,
        }
    }
    Some(total)
}

fn bitshuffle(values: &[u32], codecs: &mut dyn Codecs, stored: &[u8], out: &mut [u8]) -> Option<usize> {
    const PLAIN: u32 = 0;
    const WITH_LZ4: u32 = 2;
    const WITH_ZSTD: u32 = 3;
    let value = |at: usize| values.get(at).copied().unwrap_or(0);
    let (size, codec) = (value(2) as usize, value(4));
    let eight = size.checked_mul(8).filter(|&bytes| bytes > 0)?;
    let mut frames = Frames(stored);
    let (total, block_size) = match (codec, value(3) as usize) {
        (PLAIN, 0) => (stored.len(), (8192 / eight * 8).max(128).checked_mul(size)?),
        (PLAIN, elements) => (stored.len(), elements.checked_mul(size)?),
        _ => frames.sizes()?,
    };
    if block_size % eight != 0 {
        return None;
    }
    // Elements past the last multiple of eight are stored as they are.
    let (blocks, rest) = out.get_mut(..total)?.split_at_mut(total / eight * eight);
    let mut scratch = vec![0; block_size.min(total)];
    for to in blocks.chunks_mut(block_size) {
        let shuffled = &mut scratch[..to.len()];
        let len = match codec {
            PLAIN => frames.0.read(shuffled).ok(),
            WITH_LZ4 => lz4_flex::block::decompress_into(frames.block()?, shuffled).ok(),
            WITH_ZSTD => codecs.zstd(frames.block()?, shuffled).ok(),
            _ => None,
        };
        len.filter(|&len| len == to.len())?;
        bytes::unshuffle_bits(shuffled, size, to);
    }
    rest.copy_from_slice(frames.0.get(..rest.len())?);
    Some(total)
}
