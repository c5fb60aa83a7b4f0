//! The one pipeline that turns a stored chunk into little-endian elements.
//!
//! Its decompressors come from a [`Codecs`]: pure Rust by default, and the fast C libraries in the binary.

use crate::dataset::{DataType, Number};

/// How a variable's stored bytes become elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Encoding {
    /// In the order in which they were applied when writing.
    pub filters: Vec<Filter>,
    /// Whether stored elements are big-endian.
    pub big_endian: bool,
    /// Set when the variable is one field of a compound type.
    pub field: Option<Field>,
    /// What cells that were never written read as.
    pub unwritten: Number,
}

impl Default for Encoding {
    fn default() -> Self {
        Self { filters: Vec::new(), big_endian: false, field: None, unwritten: Number::Int(0) }
    }
}

/// Where one field lies in each record of a compound type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// Bytes per record.
    pub record_size: usize,
    /// Where the field starts in a record.
    pub offset: usize,
    /// The field's bytes: one element, or several for a field that is an array.
    pub size: usize,
}

/// One reversible step between elements and stored bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Filter {
    /// Bytes regrouped by their place in an element of this size.
    Shuffle(usize),
    /// A zlib stream, HDF5's "deflate", at this level.
    Zlib(u32),
    /// A gzip stream at this level.
    Gzip(u32),
    /// A zstd frame at this level.
    Zstd(i32),
    /// A blosc frame. The frame describes itself; these are for showing and for manifests.
    Blosc {
        /// The compressor inside.
        cname: String,
        /// Its level.
        clevel: u32,
        /// 0 for none, 1 for bytes, 2 for bits.
        shuffle: u32,
    },
    /// HDF5's Fletcher-32 checksum, appended.
    Fletcher32,
    /// A CRC-32C checksum, appended.
    Crc32c,
    /// h5py's LZF.
    Lzf,
    /// Szip, with HDF5's four client values.
    Szip([u32; 4]),
    /// One that cannot be decoded here, by name.
    Unknown(String),
}

/// Why a chunk could not be decoded.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FilterError(pub String);

/// Decompressors. Each fills the start of `out` and returns how many bytes it wrote.
pub trait Codecs: Send {
    /// Inflates a zlib stream.
    fn zlib(&mut self, stored: &[u8], out: &mut [u8]) -> Result<usize, FilterError> {
        let mut inflater = flate2::Decompress::new(true);
        match inflater.decompress(stored, out, flate2::FlushDecompress::Finish) {
            Ok(flate2::Status::StreamEnd) => Ok(inflater.total_out() as usize),
            _ => Err(FilterError("its deflate stream is damaged".into())),
        }
    }
}

/// The pure-Rust codecs.
pub struct Portable;

impl Codecs for Portable {}

/// Decodes chunks, keeping its buffers and codec contexts from one to the next.
pub struct Decoder {
    codecs: Box<dyn Codecs>,
    scratch: Vec<u8>,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::new(Box::new(Portable))
    }
}

impl Decoder {
    /// A decoder that uses `codecs`.
    pub fn new(codecs: Box<dyn Codecs>) -> Self {
        Self { codecs, scratch: Vec::new() }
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
        self.scratch.clear();
        self.scratch.extend_from_slice(stored);
        for (_, filter) in encoding.filters.iter().enumerate().rev().filter(|(at, _)| filter_mask >> at & 1 == 0) {
            match filter {
                Filter::Zlib(_) => _ = self.codecs.zlib(&self.scratch, out)?,
                Filter::Shuffle(size) => {
                    let count = out.len() / size;
                    out.iter_mut()
                        .enumerate()
                        .for_each(|(at, byte)| *byte = self.scratch[at % size * count + at / size]);
                }
                other => return Err(FilterError(format!("{other:?} cannot be decoded"))),
            }
            self.scratch.clear();
            self.scratch.extend_from_slice(out);
        }
        if self.scratch.len() != out.len() {
            return Err(FilterError("it has the wrong length".into()));
        }
        out.copy_from_slice(&self.scratch);
        if encoding.big_endian {
            out.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
        }
        Ok(())
    }
}
