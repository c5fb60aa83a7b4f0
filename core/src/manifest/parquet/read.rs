//! Reads a Parquet folder into a table, one file at a time.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Type;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader, RowGroupMetaData};

use super::pages::Pages;
use super::{PARQUET_METADATA, record_path};
use crate::dataset::{ChunkRef, SourceFile};
use crate::manifest::builder::Builder;
use crate::manifest::json::tokens::{Scalar, Tokens};
use crate::manifest::json::{SOURCES_KEY, read_sources};
use crate::manifest::{Form, Kind, Manifest, ManifestError, Problem, Progress, limits};

/// Gives the bytes of a file by its path inside the folder, or `None` if there is no such file.
pub type Fetch<'a> = dyn FnMut(&str) -> io::Result<Option<Vec<u8>>> + 'a;

/// Reads a manifest in the Parquet layout. `name` is what messages call it, and `progress` counts files.
pub fn read_parquet(name: &str, fetch: &mut Fetch, progress: &dyn Fn(Progress)) -> Result<Manifest, ManifestError> {
    read(name, fetch, progress).map_err(|problem| ManifestError::new(name, problem))
}

fn read(name: &str, fetch: &mut Fetch, progress: &dyn Fn(Progress)) -> Result<Manifest, Problem> {
    let mut builder = Builder::new(0);
    let metadata = fetch(PARQUET_METADATA)?.ok_or_else(|| Problem::Invalid(format!("it has no {PARQUET_METADATA}")))?;
    let (record_size, sources) = read_metadata(&metadata, &mut builder)?;
    let arrays = builder.grids();
    let total = arrays.iter().fold(0, |sum: u64, (_, chunks)| sum.saturating_add(chunks.div_ceil(record_size)));
    if total > limits::PARQUET_FILES {
        return Err(Problem::Limit(format!("it needs more than {} Parquet files", limits::PARQUET_FILES)));
    }
    let (mut done, mut stored, mut expanded) = (0, 0, 0);
    for (array, (path, chunks)) in arrays.iter().enumerate() {
        for record in 0..chunks.div_ceil(record_size) {
            let (file, first) = (record_path(path, record), record * record_size);
            let numbers = first..first.saturating_add(record_size).min(*chunks);
            if let Some(bytes) = fetch(&file)? {
                stored += bytes.len() as u64;
                let mut expand = |bytes: u64| {
                    expanded = bytes.saturating_add(expanded);
                    limits::check_expansion(stored, expanded)
                };
                read_record(&bytes.into(), array, numbers, &mut builder, &mut expand).map_err(|it| match it {
                    Problem::Invalid(cause) => {
                        Problem::Invalid(format!("{file} is not a table of references: {cause}"))
                    }
                    other => other,
                })?;
            } else if sources.is_some() {
                // Our writer leaves no file out. fsspec leaves out those with no references.
                builder.flag(Kind::MissingRecord, Some(path), &file);
            }
            done += 1;
            progress(Progress { done, total: Some(total), references: builder.references() });
        }
    }
    builder.finish(name, Form::Parquet, sources.unwrap_or_default())
}

/// Hands the Zarr documents to `builder`, and returns the record size and the recorded sources.
fn read_metadata(mut text: &[u8], builder: &mut Builder) -> Result<(u64, Option<Vec<SourceFile>>), Problem> {
    let (mut record_size, mut sources) = (Scalar::Null, None);
    Tokens::new(&mut text)?.members(|tokens, key| match key {
        "record_size" => tokens.scalar().map(|size| record_size = size),
        SOURCES_KEY => read_sources(tokens).map(|files| sources = Some(files)),
        "metadata" => tokens.members(|tokens, key| {
            let text = tokens.text()?;
            builder.add_bytes(key, serde_json::from_str::<String>(&text).unwrap_or(text).as_bytes())
        }),
        _ => tokens.text().map(drop),
    })?;
    match record_size {
        Scalar::Count(size @ 1..) => Ok((size, sources)),
        _ => Err(Problem::Invalid(format!("its {PARQUET_METADATA} has no `record_size` above zero"))),
    }
}

/// Adds the rows of one file, which are the chunks `numbers` of an array. Rows past those are padding.
fn read_record(
    file: &Bytes,
    array: usize,
    mut numbers: Range<u64>,
    builder: &mut Builder,
    expand: &mut dyn FnMut(u64) -> Result<(), Problem>,
) -> Result<(), Problem> {
    for group in ParquetMetaDataReader::new().parse_and_finish(file)?.row_groups() {
        group.columns().iter().try_for_each(|column| expand(column.uncompressed_size().unsigned_abs()))?;
        let mut left = group.num_rows().unsigned_abs().min(numbers.end - numbers.start);
        let mut paths = Column::<ByteArrayType>::open(file, group, "path")?;
        let mut raws = Column::<ByteArrayType>::open(file, group, "raw")?;
        let (mut offsets, mut sizes) = (Integers::open(file, group, "offset")?, Integers::open(file, group, "size")?);
        if named(group, "path").or(named(group, "raw")).is_none() {
            return Err(Problem::Invalid("it has no column `path` or `raw`".into()));
        }
        while left > 0 {
            let rows = left.min(BATCH_ROWS) as usize;
            left -= rows as u64;
            let ranges = offsets.next(rows)?.into_iter().zip(sizes.next(rows)?);
            let batch = paths.next(rows)?.into_iter().zip(raws.next(rows)?).zip(ranges);
            for (((path, raw), range), number) in batch.zip(&mut numbers) {
                let chunk = match (path, raw, range) {
                    (_, Some(raw), _) => builder.embed(raw.data())?,
                    (None, ..) => continue,
                    (Some(path), _, (0, 0)) => builder.range(path.data(), 0, ChunkRef::WHOLE_FILE)?,
                    (Some(path), _, (offset @ 0.., len @ 0..)) => {
                        builder.range(path.data(), offset as u64, len as u64)?
                    }
                    _ => return Err(Problem::Invalid("it has a negative offset or size".into())),
                };
                builder.push(array, ChunkRef { number, ..chunk })?;
            }
        }
    }
    Ok(())
}

/// Rows decoded at a time.
const BATCH_ROWS: u64 = 8192;

fn named<'a>(group: &'a RowGroupMetaData, name: &str) -> Option<&'a ColumnChunkMetaData> {
    group.columns().iter().find(|column| column.column_path().parts() == [name])
}

/// One column of a row group. One that is not there, or that has another type, is all nulls:
/// pandas makes up a type for a column with no values.
struct Column<T: DataType>(Option<ColumnReaderImpl<T>>);

impl<T: DataType> Column<T> {
    fn open(file: &Bytes, group: &RowGroupMetaData, name: &str) -> Result<Self, ParquetError> {
        let column = named(group, name).filter(|column| column.column_type() == T::get_physical_type());
        let reader = |column: &ColumnChunkMetaData| {
            let pages = Pages::new(file, column, usize::try_from(group.num_rows())?)?;
            Ok(ColumnReaderImpl::new(column.column_descr_ptr(), Box::new(pages)))
        };
        column.map(reader).transpose().map(Self)
    }

    fn next(&mut self, rows: usize) -> Result<Vec<Option<T::T>>, ParquetError> {
        let Some(reader) = &mut self.0 else { return Ok(vec![None; rows]) };
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        if reader.read_records(rows, Some(&mut levels), None, &mut values)?.0 != rows {
            return Err(ParquetError::General("a column has too few rows".into()));
        }
        // A column that cannot be null has no levels.
        levels.resize(rows, 1);
        let mut values = values.into_iter();
        Ok(levels.into_iter().map(|level| if level > 0 { values.next() } else { None }).collect())
    }
}

/// A column of integers of either width, in which a null counts as zero.
enum Integers {
    Narrow(Column<Int32Type>),
    Wide(Column<Int64Type>),
}

impl Integers {
    fn open(file: &Bytes, group: &RowGroupMetaData, name: &str) -> Result<Self, ParquetError> {
        match named(group, name).map(ColumnChunkMetaData::column_type) {
            Some(Type::INT32) => Column::open(file, group, name).map(Self::Narrow),
            Some(Type::INT64) | None => Column::open(file, group, name).map(Self::Wide),
            Some(_) => Err(ParquetError::General(format!("its column `{name}` does not hold integers"))),
        }
    }

    fn next(&mut self, rows: usize) -> Result<Vec<i64>, ParquetError> {
        Ok(match self {
            Self::Narrow(column) => column.next(rows)?.into_iter().map(|it| it.map_or(0, i64::from)).collect(),
            Self::Wide(column) => column.next(rows)?.into_iter().map(Option::unwrap_or_default).collect(),
        })
    }
}

impl From<ParquetError> for Problem {
    fn from(error: ParquetError) -> Self {
        Self::Invalid(error.to_string())
    }
}
