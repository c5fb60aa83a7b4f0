//! Reads a Parquet folder into a table, one file at a time.

use std::io;
use std::ops::Range;

use bytes::{Buf, Bytes};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};

use super::column::Column;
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
    let mut builder = Builder::default();
    let metadata = fetch(PARQUET_METADATA)?.ok_or_else(|| Problem::Invalid(format!("it has no {PARQUET_METADATA}")))?;
    let (record_size, sources) = read_metadata(&metadata, &mut builder)?;
    let arrays = builder.grids();
    let total = arrays.iter().fold(0, |sum: u64, (_, chunks)| sum.saturating_add(chunks.div_ceil(record_size)));
    if total > limits::PARQUET_FILES {
        return Err(Problem::Limit(format!("it needs more than {} Parquet files", limits::PARQUET_FILES)));
    }
    let (mut done, mut totals) = (0, Totals::default());
    for (array, (path, chunks)) in arrays.iter().enumerate() {
        for record in 0..chunks.div_ceil(record_size) {
            let (file, first) = (record_path(path, record), record * record_size);
            let numbers = first..first.saturating_add(record_size).min(*chunks);
            if let Some(bytes) = fetch(&file)? {
                read_record(&bytes.into(), array, numbers, &mut builder, &mut totals).map_err(|it| match it {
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

/// What the files so far hold, to be kept within the limits.
#[derive(Default)]
struct Totals {
    stored: u64,
    expanded: u64,
    inlined: u64,
    rows: u64,
}

/// Adds the rows of one file, which are the chunks `numbers` of an array. Rows past those are padding.
fn read_record(
    file: &Bytes,
    array: usize,
    mut numbers: Range<u64>,
    builder: &mut Builder,
    totals: &mut Totals,
) -> Result<(), Problem> {
    totals.stored += file.len() as u64;
    for group in read_footer(file)?.row_groups() {
        let rows = group.num_rows().unsigned_abs().min(numbers.end - numbers.start);
        let sizes = group.columns().iter().map(|column| column.uncompressed_size().unsigned_abs());
        (totals.expanded, totals.rows) = (sizes.fold(totals.expanded, u64::saturating_add), totals.rows + rows);
        limits::check_expansion(totals.stored, totals.expanded)?;
        limits::check_references(totals.rows)?;

        // pandas makes up a type for a column that has no values, so one of another type counts as all nulls.
        let open = |name: &str, types: &[Type]| {
            let is_it =
                |it: &&ColumnChunkMetaData| it.column_path().parts() == [name] && types.contains(&it.column_type());
            group.columns().iter().find(is_it).map(|column| Column::new(file, column, rows as usize)).transpose()
        };
        let (text, integer) = (&[Type::BYTE_ARRAY], &[Type::INT32, Type::INT64]);
        let mut columns = [open("path", text)?, open("offset", integer)?, open("size", integer)?, open("raw", text)?];
        let has_ranges = columns[1].is_some() && columns[2].is_some();
        if !has_ranges && (columns[0].is_some() || columns[3].is_none()) {
            return Err(Problem::Invalid("it lacks the integer columns `offset` and `size`".into()));
        }
        for number in numbers.by_ref().take(rows as usize) {
            let [path, offset, size, raw] = columns.each_mut().map(|it| it.as_mut().map_or(Ok(None), Column::next));
            let count = |bytes: Option<Bytes>| bytes.map_or(0, |mut bytes| bytes.get_int_le(bytes.len()));
            let chunk = match (path?, raw?, count(offset?), count(size?)) {
                (_, Some(raw), ..) => {
                    // A dictionary can repeat a large value in every row at no cost.
                    totals.inlined += raw.len() as u64;
                    limits::check_expansion(totals.stored, totals.inlined)?;
                    builder.embed(&raw)?
                }
                (None, ..) => continue,
                (Some(path), _, 0, 0) => builder.range(&path, 0, ChunkRef::WHOLE_FILE)?,
                (Some(path), _, offset @ 0.., len @ 0..) => builder.range(&path, offset as u64, len as u64)?,
                _ => return Err(Problem::Invalid("it has a negative offset or size".into())),
            };
            builder.push(array, ChunkRef { number, ..chunk })?;
        }
    }
    if numbers.is_empty() { Ok(()) } else { Err(Problem::Invalid("it has fewer rows than chunks".into())) }
}

/// The `parquet` crate recurses without limit on nested columns, so it is given only a schema with few of them.
fn read_footer(file: &[u8]) -> Result<ParquetMetaData, Problem> {
    let footer = file
        .strip_suffix(b"PAR1")
        .and_then(<[u8]>::split_last_chunk)
        .and_then(|(rest, len)| rest.get(rest.len().checked_sub(u32::from_le_bytes(*len) as usize)?..));
    let footer = footer.ok_or_else(|| Problem::Invalid("it is not Parquet, or is cut off".into()))?;
    // In Thrift's compact form: the version, and then the schema as a list of fewer than 15 elements.
    if !matches!(footer, [0x15 | 0x16, 0..0x80, 0x19, 0..0xf0, ..]) {
        return Err(Problem::Invalid("it has more than 13 columns, or a damaged footer".into()));
    }
    let options = ParquetMetaDataOptions::new().with_schema(ParquetMetaDataReader::decode_schema(footer)?);
    Ok(ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))?)
}

impl From<ParquetError> for Problem {
    fn from(error: ParquetError) -> Self {
        Self::Invalid(error.to_string())
    }
}
