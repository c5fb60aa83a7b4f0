//! Writes the Parquet layout as fsspec and VirtualiZarr read it.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use serde_json::Value;

use super::{PARQUET_METADATA, record_path};
use crate::dataset::ChunkRef;
use crate::manifest::json::write_sources;
use crate::manifest::{Array, Manifest};

/// Rows in a file. A reader loads a whole file to find one chunk.
const RECORD_SIZE: u64 = 100_000;
const SCHEMA: &str =
    "message schema { optional binary path (UTF8); required int64 offset; required int64 size; optional binary raw; }";

impl Manifest {
    /// Writes the Parquet layout, handing `put` each file's path in the folder and its bytes. The metadata comes last.
    pub fn write_parquet(&self, put: &mut dyn FnMut(&str, Vec<u8>) -> io::Result<()>) -> io::Result<()> {
        let paths: Vec<ByteArray> = self.files.iter().map(|file| file.location.as_str().into()).collect();
        for array in &self.arrays {
            let chunks = array.chunk_count();
            for record in 0..chunks.div_ceil(RECORD_SIZE) {
                let numbers = record * RECORD_SIZE..chunks.min((record + 1) * RECORD_SIZE);
                put(
                    &record_path(array.path(), record),
                    self.record(array, numbers, &paths).map_err(io::Error::other)?,
                )?;
            }
        }
        let documents = self.documents.iter().filter(|(key, _)| *key != PARQUET_METADATA);
        let members: Vec<_> = documents.map(|(key, text)| format!("{}:{text}", Value::from(&**key))).collect();
        let mut metadata = Vec::new();
        writeln!(metadata, "{{\"metadata\":{{\n{}\n}},\n\"record_size\":{RECORD_SIZE},", members.join(",\n"))?;
        write_sources(&self.files, &mut metadata)?;
        metadata.extend(b"}\n");
        put(PARQUET_METADATA, metadata)
    }

    fn record(&self, array: &Array, numbers: Range<u64>, paths: &[ByteArray]) -> Result<Vec<u8>> {
        // Paths must stay dictionary-encoded: otherwise pandas turns their nulls into NaN, which fsspec trips over.
        // Without the count of nulls in the statistics, fastparquet reads integers as floats.
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_dictionary_enabled(false)
            .set_column_dictionary_enabled("path".into(), true)
            .set_dictionary_page_size_limit(i32::MAX as usize);
        let schema = Arc::new(parse_message_type(SCHEMA)?);
        let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties.build()))?;
        let mut group = file.next_row_group()?;
        let rows: Vec<Option<&ChunkRef>> = numbers.map(|number| array.chunks.get(number)).collect();
        let rows = || rows.iter().copied();
        let ranges =
            || rows().map(|row| row.filter(|it| it.file != ChunkRef::EMBEDDED && it.len != ChunkRef::WHOLE_FILE));
        let raw = |chunk: &ChunkRef| array.embedded(chunk).map(|bytes| Bytes::copy_from_slice(bytes).into());
        column::<ByteArrayType>(&mut group, rows().map(|row| paths.get(row?.file as usize).cloned()))?;
        column::<Int64Type>(&mut group, ranges().map(|row| Some(row.map_or(0, |it| it.offset as i64))))?;
        column::<Int64Type>(&mut group, ranges().map(|row| Some(row.map_or(0, |it| it.len as i64))))?;
        column::<ByteArrayType>(&mut group, rows().map(|row| raw(row?)))?;
        group.close()?;
        file.into_inner()
    }
}

/// Writes the next column of [`SCHEMA`].
fn column<T: DataType>(
    group: &mut SerializedRowGroupWriter<Vec<u8>>,
    rows: impl Iterator<Item = Option<T::T>>,
) -> Result<()> {
    let mut levels = Vec::new();
    let values: Vec<_> = rows.inspect(|row| levels.push(i16::from(row.is_some()))).flatten().collect();
    let mut column = group.next_column()?.expect("the schema has four columns");
    column.typed::<T>().write_batch(&values, Some(&levels), None)?;
    column.close()
}
