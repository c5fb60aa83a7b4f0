//! Reads one flat column of a row group, a row at a time.
//!
//! The `parquet` crate finds the pages. Its own decoders need C for zstd, which the browser does not have, and panic on
//! damaged pages, so the two encodings that manifests use are decoded here:
//! <https://parquet.apache.org/docs/file-format/data-pages/encodings/>.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::basic::{CompressionCodec, Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::manifest::limits;

fn damaged() -> ParquetError {
    ParquetError::General("a page is damaged".into())
}

fn take(bytes: &mut Bytes, len: usize) -> Result<Bytes> {
    if len <= bytes.len() { Ok(bytes.split_to(len)) } else { Err(damaged()) }
}

/// Takes a value of `width` bytes, or else one that has its length before it.
fn plain(bytes: &mut Bytes, width: Option<usize>) -> Result<Bytes> {
    let len = width.map_or_else(|| bytes.try_get_u32_le().map(|len| len as usize), Ok);
    take(bytes, len.map_err(|_| damaged())?)
}

pub(super) struct Column {
    pages: SerializedPageReader<Bytes>,
    /// The compression that is left for us to undo.
    codec: Option<CompressionCodec>,
    /// The decompressed bytes that are still to come, by the column's own account.
    room: u64,
    /// Bytes in a value, unless they vary.
    width: Option<usize>,
    nullable: bool,
    dictionary: Vec<Bytes>,
    /// The rest of the current page: its rows, which of them are not null, and their values or their positions in the
    /// dictionary.
    rows: u32,
    levels: Runs,
    values: Bytes,
    positions: Option<Runs>,
}

impl Column {
    pub fn new(file: &Bytes, column: &ColumnChunkMetaData, rows: usize) -> Result<Self> {
        let places =
            [column.data_page_offset(), column.dictionary_page_offset().unwrap_or(0), column.compressed_size()];
        if places.iter().any(|&place| !(0..=file.len() as i64).contains(&place)) {
            return Err(ParquetError::General("a column lies outside the file".into()));
        }
        let is_ours =
            |codec: &_| matches!(codec, CompressionCodec::ZSTD | CompressionCodec::GZIP | CompressionCodec::SNAPPY);
        let (codec, mut told) = (Some(column.compression_codec()).filter(is_ours), column.clone().into_builder());
        if codec.is_some() {
            told = told.set_compression_codec(CompressionCodec::UNCOMPRESSED);
        }
        Ok(Self {
            pages: SerializedPageReader::new(Arc::new(file.clone()), &told.build()?, rows, None)?,
            codec,
            room: column.uncompressed_size().unsigned_abs(),
            width: match column.column_type() {
                Type::INT32 => Some(4),
                Type::INT64 => Some(8),
                _ => None,
            },
            nullable: column.column_descr().max_def_level() > 0,
            dictionary: Vec::new(),
            rows: 0,
            levels: Runs::default(),
            values: Bytes::new(),
            positions: None,
        })
    }

    /// The bytes of the next row's value, unless it is null.
    pub fn next(&mut self) -> Result<Option<Bytes>> {
        while self.rows == 0 {
            self.turn_page()?;
        }
        self.rows -= 1;
        if self.nullable && self.levels.next()? == 0 {
            return Ok(None);
        }
        match &mut self.positions {
            Some(positions) => self.dictionary.get(positions.next()? as usize).cloned().map(Some).ok_or_else(damaged),
            None => plain(&mut self.values, self.width).map(Some),
        }
    }

    fn turn_page(&mut self) -> Result<()> {
        let page =
            self.pages.get_next_page()?.ok_or_else(|| ParquetError::General("a column has too few rows".into()))?;
        let (rows, encoding) = (page.num_values(), page.encoding());
        let (levels, mut values) = match page {
            Page::DictionaryPage { buf, .. } => {
                let mut values = self.inflate(buf)?;
                self.dictionary = (0..rows).map(|_| plain(&mut values, self.width)).collect::<Result<_>>()?;
                return Ok(());
            }
            Page::DataPage { buf, .. } => {
                let mut values = self.inflate(buf)?;
                (if self.nullable { plain(&mut values, None)? } else { Bytes::new() }, values)
            }
            Page::DataPageV2 { mut buf, is_compressed, def_levels_byte_len, rep_levels_byte_len, .. } => {
                take(&mut buf, rep_levels_byte_len as usize)?;
                (take(&mut buf, def_levels_byte_len as usize)?, if is_compressed { self.inflate(buf)? } else { buf })
            }
        };
        self.positions = match encoding {
            Encoding::PLAIN => None,
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let bits = values.try_get_u8().unwrap_or(0);
                Some(Runs { bits: bits.min(32).into(), rest: values.clone(), ..Runs::default() })
            }
            other => return Err(ParquetError::General(format!("its encoding {other} is not supported"))),
        };
        (self.rows, self.levels, self.values) = (rows, Runs { bits: 1, rest: levels, ..Runs::default() }, values);
        Ok(())
    }

    fn inflate(&mut self, stored: Bytes) -> Result<Bytes> {
        let most = self.room.min(limits::VALUE_BYTES as u64);
        let too_long = || ParquetError::General("a page decompresses to more than it should".into());
        let reader: Box<dyn Read> = match self.codec.filter(|_| !stored.is_empty()) {
            None => return Ok(stored),
            Some(CompressionCodec::SNAPPY) if snap::raw::decompress_len(&stored)? as u64 > most => {
                return Err(too_long());
            }
            Some(CompressionCodec::SNAPPY) => {
                Box::new(io::Cursor::new(snap::raw::Decoder::new().decompress_vec(&stored)?))
            }
            Some(CompressionCodec::GZIP) => Box::new(flate2::bufread::MultiGzDecoder::new(&stored[..])),
            Some(_) => Box::new(ruzstd::decoding::StreamingDecoder::new(&stored[..]).map_err(|_| damaged())?),
        };
        let mut out = Vec::new();
        let len = reader.take(most + 1).read_to_end(&mut out)? as u64;
        if len > most {
            return Err(too_long());
        }
        self.room -= len;
        Ok(out.into())
    }
}

/// Numbers of `bits` bits, in runs that either repeat one number or pack groups of eight.
#[derive(Default)]
struct Runs {
    bits: u64,
    rest: Bytes,
    /// The current run: its numbers to come, its bytes, and the bit at which the next number starts.
    left: u64,
    run: Bytes,
    at: u64,
    packed: bool,
}

impl Runs {
    fn next(&mut self) -> Result<u32> {
        while self.left == 0 {
            let len = self.rest.iter().take(5).position(|byte| byte & 0x80 == 0).ok_or_else(damaged)? + 1;
            let header = self.rest.split_to(len).iter().rev().fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f));
            (self.packed, self.at) = (header & 1 == 1, 0);
            self.left = if self.packed { header / 2 * 8 } else { header / 2 };
            // fastparquet does not pad its last group.
            let len = if self.packed { header / 2 * self.bits } else { self.bits.div_ceil(8) };
            self.run = self.rest.split_to(len.min(self.rest.len() as u64) as usize);
        }
        let bytes =
            self.run.get((self.at / 8) as usize..(self.at + self.bits).div_ceil(8) as usize).ok_or_else(damaged)?;
        let number = bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)) >> (self.at % 8);
        self.at += if self.packed { self.bits } else { 0 };
        self.left -= 1;
        Ok((number & ((1 << self.bits) - 1)) as u32)
    }
}
