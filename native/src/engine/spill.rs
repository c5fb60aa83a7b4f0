//! The file that holds an array's cells between its two passes.
//!
//! It has no name, so the system removes it however the run ends, a kill included.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use zarrplan_core::dataset::DataType;
use zarrplan_core::filter::{Decoder, Encoding};
use zarrplan_core::schedule::{Emit, Pass, Piece};
use zarrplan_core::size::{ByteSize, MIB};

use super::lock;
use crate::encode::SPILL_CODEC;
use crate::resources;
use crate::storage::{explain, paging};

/// Spill of more decoded bytes than this may not stay in the system's cache. It goes to the disk as it is written
/// and is read ahead, so that the disk works while the threads do.
const CACHED_BYTES: u64 = 2048 * MIB;
const STEP_BYTES: u64 = 16 * MIB;

pub(super) fn decode(decoder: &mut Decoder, stored: &[u8], out: &mut [u8]) -> Result<()> {
    let encoding = Encoding { filters: Vec::from_iter(SPILL_CODEC.filter()), ..Encoding::default() };
    decoder
        .decode(&encoding, DataType::UInt8, 0, stored, out)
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

#[derive(Default)]
pub(super) struct Spill(Mutex<Option<Open>>);

struct Open {
    file: Arc<File>,
    end: u64,
    /// The offset and length of each cell, by its number among the reading pass's pieces.
    cells: Vec<(u64, usize)>,
    unread: usize,
}

impl Spill {
    /// Adds the cell of `emit`, for the first of the `later` passes to load, and any others of its job.
    pub fn write(&self, folder: &Path, later: &[Pass], emit: Emit, encoded: &[u8]) -> Result<()> {
        let reader = &later[0];
        let failed = |cause| explain("spill to", folder.display(), cause);
        let mut guard = lock(&self.0);
        let open = match &mut *guard {
            Some(open) => open,
            empty => empty.insert(Open {
                file: unnamed_file(folder).map_err(failed)?.into(),
                end: 0,
                cells: vec![(0, 0); reader.pieces.count()],
                unread: later.iter().take_while(|it| it.job == reader.job).map(|it| it.order.len()).sum(),
            }),
        };
        let (file, offset) = (Arc::clone(&open.file), open.end);
        open.cells[reader.pieces.id(Piece { source: emit.lane, number: emit.chunk as u32 })] = (offset, encoded.len());
        open.end += encoded.len() as u64;
        drop(guard);
        file.write_all_at(encoded, offset).map_err(failed)?;
        let steps = offset / STEP_BYTES..(offset + encoded.len() as u64) / STEP_BYTES;
        for step in steps.filter(|_| reader.bytes > CACHED_BYTES) {
            paging::write_out(&file, step * STEP_BYTES..(step + 1) * STEP_BYTES);
        }
        Ok(())
    }

    /// Passes the stored bytes of the cell at `turn` in the reader's order to `use_it`. After the last cell, the file is gone.
    pub fn read(
        &self,
        reader: &Pass,
        turn: usize,
        buffer: &mut Vec<u8>,
        use_it: impl FnOnce(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut guard = lock(&self.0);
        let open = guard.as_mut().context("spill was read before it was written; this is a bug in zarrplan")?;
        let place = |turn: usize| reader.order.get(turn).map(|piece| open.cells[reader.pieces.id(*piece)]);
        let (file, (offset, len)) = (Arc::clone(&open.file), place(turn).unwrap_or_default());
        // As many cells as memory holds at once are what the next round of loads will want.
        let later = place(turn + (reader.peak / reader.pieces.bytes(reader.order[0])) as usize + 1);
        open.unread -= 1;
        guard.take_if(|open| open.unread == 0);
        drop(guard);
        let is_on_disk = reader.bytes > CACHED_BYTES;
        if let Some((offset, len)) = later.filter(|_| is_on_disk) {
            paging::read_soon(&file, offset..offset + len as u64);
        }
        buffer.resize(buffer.len().max(len), 0);
        file.read_exact_at(&mut buffer[..len], offset).context("cannot read the spill file")?;
        if is_on_disk {
            paging::forget(&file, offset..offset + len as u64);
        }
        use_it(&buffer[..len])
    }
}
