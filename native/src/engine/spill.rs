//! The files that hold an array's cells between its two passes.
//!
//! They have no names, so the system removes them however the run ends, a kill included.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::{Context, Result};
use zarrplan_core::dataset::DataType;
use zarrplan_core::filter::{Decoder, Encoding};
use zarrplan_core::schedule::{Emit, Pass, Piece};
use zarrplan_core::size::{ByteSize, MIB};

use crate::encode::SPILL_CODEC;
use crate::resources;
use crate::storage::{explain, paging};
use crate::threads::lock;

/// Spill of more decoded bytes than this may not stay in the system's cache. It goes to the disk as it is written
/// and is read ahead, so that the disk works while the threads do.
const CACHED_BYTES: u64 = 2048 * MIB;
const STEP_BYTES: u64 = 16 * MIB;
/// The system lets one thread at a time write to a file, so each thread gets one, up to this many.
const MOST_FILES: usize = 8;

pub(super) fn decode(decoder: &mut Decoder, stored: &[u8], out: &mut [u8]) -> Result<()> {
    static ENCODING: LazyLock<Encoding> =
        LazyLock::new(|| Encoding { filters: Vec::from_iter(SPILL_CODEC.filter()), ..Encoding::default() });
    decoder
        .decode(&ENCODING, DataType::UInt8, 0, stored, out)
        .context("the spill file was damaged; check the disk of --temp-dir")
}

/// The room that `bytes` of spill leave in `folder`. Refuses a run whose spill might not fit, as it is not known
/// beforehand how well it will compress.
pub(super) fn room_left(folder: &Path, bytes: u64) -> Result<u64> {
    let (free, place) = (resources::free_space(folder), folder.display());
    if bytes == 0 {
        return Ok(free.unwrap_or(0));
    }
    let (needed, free) = (ByteSize(bytes), ByteSize(free.map_err(|it| explain("use", &place, it))?));
    free.0.checked_sub(bytes).with_context(|| {
        format!(
            "spill needs up to {needed} in {place}, which has {free} free; give a larger --temp-dir, or more --memory"
        )
    })
}

pub(super) fn unnamed_file(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder))
}

pub(super) struct Spill<'a> {
    folder: &'a Path,
    threads: usize,
    open: Mutex<Option<Open>>,
}

struct Open {
    /// Each with its length.
    files: Vec<(Arc<File>, u64)>,
    /// By a cell's number among the reading pass's pieces.
    cells: Vec<Place>,
    unread: usize,
}

#[derive(Clone, Default)]
struct Place {
    file: usize,
    bytes: Range<u64>,
}

impl<'a> Spill<'a> {
    /// Makes no file until the first cell comes.
    pub fn new(folder: &'a Path, threads: usize) -> Self {
        Self { folder, threads, open: Mutex::default() }
    }

    fn start(&self, readers: &[Pass]) -> io::Result<Open> {
        let file = |_| Ok((unnamed_file(self.folder)?.into(), 0));
        Ok(Open {
            files: (0..self.threads.min(MOST_FILES)).map(file).collect::<io::Result<_>>()?,
            cells: vec![Place::default(); readers[0].pieces.count()],
            unread: readers.iter().take_while(|it| it.job == readers[0].job).map(|it| it.order.len()).sum(),
        })
    }

    /// Adds the cell of `emit`, for the first of the `later` passes to load, and any others of its job.
    pub fn write(&self, later: &[Pass], emit: Emit, encoded: &[u8]) -> Result<()> {
        let (reader, failed) = (&later[0], |cause| explain("spill to", self.folder.display(), cause));
        let mut guard = lock(&self.open);
        let open = match &mut *guard {
            Some(open) => open,
            empty => empty.insert(self.start(later).map_err(failed)?),
        };
        // Whoever is writing to a file holds a reference to it.
        let idlest = open.files.iter_mut().enumerate().min_by_key(|(_, (file, end))| (Arc::strong_count(file), *end));
        let (number, (file, end)) = idlest.context("there is no thread to spill with")?;
        let (file, bytes) = (Arc::clone(file), *end..*end + encoded.len() as u64);
        *end = bytes.end;
        let cell = reader.pieces.id(Piece { source: emit.lane, number: emit.chunk as u32 });
        open.cells[cell] = Place { file: number, bytes: bytes.clone() };
        drop(guard);

        file.write_all_at(encoded, bytes.start).map_err(failed)?;
        for step in (bytes.start / STEP_BYTES..bytes.end / STEP_BYTES).filter(|_| reader.bytes > CACHED_BYTES) {
            paging::write_out(&file, step * STEP_BYTES..(step + 1) * STEP_BYTES);
        }
        Ok(())
    }

    /// Reads the stored bytes of the cell at `turn` in the reader's order. After the last cell, the files are gone.
    pub fn read<'b>(&self, reader: &Pass, turn: usize, buffer: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        const UNWRITTEN: &str = "spill was read before it was written; this is a bug in zarrplan";
        let is_on_disk = reader.bytes > CACHED_BYTES;
        // As many cells as memory holds at once are what the next round of loads will want.
        let ahead = is_on_disk.then(|| (reader.peak / reader.pieces.bytes(reader.order[0])) as usize + 1);
        let mut guard = lock(&self.open);
        let open = guard.as_mut().context(UNWRITTEN)?;
        let place = |turn: usize| {
            let Place { file, bytes } = &open.cells[reader.pieces.id(*reader.order.get(turn)?)];
            Some((Arc::clone(&open.files[*file].0), bytes.clone()))
        };
        let (file, bytes) = place(turn).context(UNWRITTEN)?;
        let later = ahead.and_then(|ahead| place(turn + ahead));
        open.unread -= 1;
        guard.take_if(|open| open.unread == 0);
        drop(guard);

        if let Some((file, bytes)) = later {
            paging::read_soon(&file, bytes);
        }
        let len = (bytes.end - bytes.start) as usize;
        buffer.resize(buffer.len().max(len), 0);
        file.read_exact_at(&mut buffer[..len], bytes.start).context("cannot read the spill file")?;
        if is_on_disk {
            paging::forget(&file, bytes);
        }
        Ok(&buffer[..len])
    }
}
