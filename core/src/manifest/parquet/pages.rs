//! Decompresses zstd and gzip pages. The `parquet` crate needs C for zstd, which the browser does not have.

use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::CompressionCodec;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::manifest::limits;

pub(super) struct Pages {
    stored: SerializedPageReader<Bytes>,
    /// What is left for us to undo.
    codec: Option<CompressionCodec>,
    /// The column's decompressed bytes that are still to come, by its own account.
    room: u64,
}

impl Pages {
    pub fn new(file: &Bytes, column: &ColumnChunkMetaData, rows: usize) -> Result<Self> {
        let places =
            [column.data_page_offset(), column.dictionary_page_offset().unwrap_or(0), column.compressed_size()];
        if places.iter().any(|&place| !(0..=file.len() as i64).contains(&place)) {
            return Err(ParquetError::General("a column lies outside the file".into()));
        }
        let codec =
            Some(column.compression_codec()).filter(|it| matches!(it, CompressionCodec::ZSTD | CompressionCodec::GZIP));
        let mut told = column.clone().into_builder();
        if codec.is_some() {
            told = told.set_compression_codec(CompressionCodec::UNCOMPRESSED);
        }
        let stored = SerializedPageReader::new(Arc::new(file.clone()), &told.build()?, rows, None)?;
        Ok(Self { stored, codec, room: column.uncompressed_size().unsigned_abs() })
    }

    /// Decompresses `page`, all but its first `plain` bytes.
    fn inflate(&mut self, page: &mut Bytes, plain: usize) -> Result<()> {
        let Some((codec, (levels, stored))) = self.codec.zip(page.split_at_checked(plain)) else { return Ok(()) };
        let reader: Box<dyn Read> = match codec {
            _ if stored.is_empty() => return Ok(()),
            CompressionCodec::GZIP => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
            _ => Box::new(ruzstd::decoding::StreamingDecoder::new(stored).map_err(std::io::Error::other)?),
        };
        let (mut out, most) = (levels.to_vec(), self.room.min(limits::VALUE_BYTES as u64));
        let len = reader.take(most + 1).read_to_end(&mut out)? as u64;
        if len > most {
            return Err(ParquetError::General("a page decompresses to more than it should".into()));
        }
        self.room -= len;
        *page = out.into();
        Ok(())
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let mut page = self.stored.get_next_page()?;
        match &mut page {
            Some(Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. }) => self.inflate(buf, 0)?,
            Some(Page::DataPageV2 { buf, is_compressed: true, def_levels_byte_len, rep_levels_byte_len, .. }) => {
                self.inflate(buf, def_levels_byte_len.saturating_add(*rep_levels_byte_len) as usize)?;
            }
            _ => {}
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.stored.skip_next_page()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
