//! The file that holds an array's cells between its two passes.
//!
//! It has no name, so the system removes it however the run ends, a kill included.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use zarrplan_core::dataset::DataType;
use zarrplan_core::filter::{Decoder, Encoding};
use zarrplan_core::schedule::{Emit, Pass, Piece};
use zarrplan_core::size::ByteSize;
use zarrplan_core::zarr::{BloscCompressor, Codec, Shuffle};

use super::lock;
use crate::resources;
use crate::storage::explain;

/// About as fast as a copy, and it saves a third or more of the disk and its time.
pub const CODEC: Codec = Codec::Blosc(BloscCompressor::Lz4, 1, Shuffle::Byte);

pub(super) fn decode(decoder: &mut Decoder, stored: &[u8], out: &mut [u8]) -> Result<()> {
    let encoding = Encoding { filters: Vec::from_iter(CODEC.filter()), ..Encoding::default() };
    decoder
        .decode(&encoding, DataType::UInt8, 0, stored, out)
        .context("the spill file was damaged; check the disk of --temp-dir")
}

/// Refuses a run whose spill might not fit. How well it will compress is not known beforehand.
pub(super) fn check_room(folder: &Path, bytes: u64) -> Result<()> {
    if bytes > 0 {
        let (free, place) =
            (resources::free_space(folder).map_err(|it| explain("use", folder.display(), it))?, folder.display());
        let (needed, free) = (ByteSize(bytes), ByteSize(free));
        ensure!(
            needed <= free,
            "spill needs up to {needed} in {place}, which has {free} free; give a larger --temp-dir, or more --memory"
        );
    }
    Ok(())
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
            empty => {
                let file =
                    fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder)).map_err(failed)?.into();
                empty.insert(Open {
                    file,
                    end: 0,
                    cells: vec![(0, 0); reader.pieces.count()],
                    unread: later.iter().take_while(|it| it.job == reader.job).map(|it| it.order.len()).sum(),
                })
            }
        };
        let (file, offset) = (Arc::clone(&open.file), open.end);
        open.cells[reader.pieces.id(Piece { source: emit.lane, number: emit.chunk as u32 })] = (offset, encoded.len());
        open.end += encoded.len() as u64;
        drop(guard);
        Ok(file.write_all_at(encoded, offset).map_err(failed)?)
    }

    /// Passes a cell's stored bytes to `use_it`. After the last cell, the file is gone.
    pub fn read(
        &self,
        reader: &Pass,
        piece: Piece,
        buffer: &mut Vec<u8>,
        use_it: impl FnOnce(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut guard = lock(&self.0);
        let open = guard.as_mut().context("spill was read before it was written; this is a bug in zarrplan")?;
        let (file, (offset, len)) = (Arc::clone(&open.file), open.cells[reader.pieces.id(piece)]);
        open.unread -= 1;
        guard.take_if(|open| open.unread == 0);
        drop(guard);
        buffer.resize(buffer.len().max(len), 0);
        file.read_exact_at(&mut buffer[..len], offset).context("cannot read the spill file")?;
        use_it(&buffer[..len])
    }
}
