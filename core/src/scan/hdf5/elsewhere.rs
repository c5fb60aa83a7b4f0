//! The other files that a dataset's data may lie in: HDF5's external storage, and the sources of a virtual dataset.

use hdf5_reader::io::Cursor;
use hdf5_reader::messages::external_files;

use super::file::File;
use super::links::Names;
use crate::dataset::{SourceFile, split_path};
use crate::scan::error::{Result, damaged};

/// A run of raw data in another file.
pub(super) struct Run {
    pub(super) name: String,
    pub(super) offset: u64,
    pub(super) len: u64,
}

/// The runs of an external files message, in order.
pub(super) fn runs(file: &File<'_>, body: &[u8]) -> Result<Vec<Run>> {
    let list = external_files::parse(&mut Cursor::new(body), file.offset_size, file.length_size, body.len())?;
    let names = Names::read(file, list.heap_address)?;
    let slots = list.slots.iter();
    slots.map(|it| Ok(Run { name: names.get(file, it.name_offset)?, offset: it.offset, len: it.size })).collect()
}

/// Whether `name` lies in the folder of the file at `owner`, or below. Raw data can be any file at all, so a header
/// from a stranger could otherwise copy a private one into the output.
pub(super) fn is_beside(owner: &str, name: &str) -> bool {
    let folder = split_path(owner).0;
    let within = name.strip_prefix(folder).filter(|_| !folder.is_empty()).and_then(|rest| rest.strip_prefix('/'));
    let relative = within.unwrap_or(name);
    !relative.contains([':', '%', '\\'])
        && relative.split('/').all(|part| part == "." || !part.is_empty() && !part.starts_with('.'))
}

/// The position in `files` of the one that the first calls `name`, which is added if it is new.
pub(super) fn add_file(files: &mut Vec<SourceFile>, name: &str) -> u32 {
    let location = match files[0].location.rsplit_once('/') {
        _ if name.starts_with('/') => name.to_owned(),
        Some((folder, _)) => format!("{folder}/{name}"),
        // With a folder in front, no name can be taken for a URL.
        None => format!("./{name}"),
    };
    if files.last().is_none_or(|last| last.location != location) {
        files.push(SourceFile { location, ..SourceFile::default() });
    }
    files.len() as u32 - 1
}

/// The files that a virtual dataset maps, less its own file and patterns of names.
pub(super) fn virtual_sources(file: &File<'_>, layout: &mut Cursor<'_>) -> Result<Vec<String>> {
    let Some(heap) = file.address(layout)? else { return Ok(Vec::new()) };
    file.global_object(heap, layout.read_u32_le()?, |mappings| {
        // Version 1 may point to an earlier entry's file or dataset, or to this file, in place of a name.
        const EARLIER_FILE: u8 = 1;
        const EARLIER_DATASET: u8 = 2;
        const THIS_FILE: u8 = 4;
        let cursor = &mut Cursor::new(mappings);
        let (version, mut names) = (cursor.read_u8()?, Vec::new());
        for _ in 0..file.length(cursor)? {
            let flags = if version > 0 { cursor.read_u8()? } else { 0 };
            let mut name = |earlier: u8| match flags & earlier {
                0 => Ok(Some(cursor.read_null_terminated_string()?)),
                _ => file.length(cursor).map(|_| None),
            };
            let source = if flags & THIS_FILE == 0 { name(EARLIER_FILE)? } else { None };
            names.extend(source.filter(|name| name != "." && !name.contains('%')));
            name(EARLIER_DATASET)?;
            skip_selection(cursor)?;
            skip_selection(cursor)?;
        }
        Ok(names)
    })?
}

fn skip_selection(cursor: &mut Cursor<'_>) -> Result<()> {
    const HYPERSLAB: u32 = 2;
    let len = match (cursor.read_u32_le()?, cursor.read_u32_le()?) {
        (_, 1) => cursor.skip(4).and_then(|()| cursor.read_uvar(4))?,
        (HYPERSLAB, 2) => cursor.skip(1).and_then(|()| cursor.read_uvar(4))?,
        (HYPERSLAB, 3) => {
            let (regular, width, rank) = (cursor.read_u8()? & 1 != 0, cursor.read_u8()?.min(8), cursor.read_uvar(4)?);
            let per_axis = if regular { 4 } else { cursor.read_uvar(width.into())?.saturating_mul(2) };
            per_axis.saturating_mul(rank * u64::from(width))
        }
        _ => return Err(damaged("a virtual dataset's mapping cannot be read")),
    };
    Ok(cursor.skip(len.min(cursor.len()) as usize)?)
}
