//! Copies the records of classic files to spill, sorted by variable, and reads cells back from there.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use zarrplan_core::dataset::Dataset;
use zarrplan_core::read::Stored;
use zarrplan_core::schedule::{Records, Schedule};
use zarrplan_core::source::Open;

use super::{Engine, spill};
use crate::inputs::LastFile;
use crate::interrupt;
use crate::storage::{concurrently, explain};

/// Blocks that a thread takes at once, to reuse its buffers and its open file.
const BLOCKS_PER_TURN: u64 = 16;

pub(super) struct Sorted<'a> {
    records: &'a [Records],
    file: File,
}

impl<'a> Sorted<'a> {
    /// Sorts what `schedule` asks for, if anything.
    pub fn new(engine: Engine<'_>, datasets: &[Dataset], schedule: &'a Schedule) -> Result<Option<Self>> {
        if schedule.records.is_empty() {
            return Ok(None);
        }
        let folder = &engine.resources.temp_dir;
        let failed = |cause| explain("spill to", folder.display(), cause);
        let file = spill::unnamed_file(folder).map_err(failed)?;
        let turns = |it: &'a Records| (0..it.blocks()).step_by(BLOCKS_PER_TURN as usize).map(move |first| (it, first));
        let turns: Vec<_> = schedule.records.iter().flat_map(turns).collect();
        concurrently(&turns, schedule.threads + schedule.requests / 4, |&(records, first)| {
            let location = &datasets[records.dataset].files[0].location;
            let (source, mut read, mut sorted) = (LastFile::new(engine.storage), Vec::new(), Vec::new());
            for block in (first..records.blocks().min(first + BLOCKS_PER_TURN)).map(|it| records.block(it)) {
                read.resize((block.source.end - block.source.start) as usize, 0);
                let outcome = source.open(location).and_then(|it| it.read_at(block.source.start, &mut read));
                outcome.with_context(|| format!("{location}: cannot read its records; check that it is whole"))?;
                records.sort(&block, &read, &mut sorted);
                file.write_all_at(&sorted, block.place).map_err(failed)?;
            }
            interrupt::check()
        })?;
        Ok(Some(Self { records: &schedule.records, file }))
    }

    /// As [`Stored::fetch`], if that part of `dataset` was sorted.
    pub fn fetch(&self, dataset: usize, stored: &Stored, buffer: &mut Vec<u8>) -> Option<io::Result<usize>> {
        let records = &self.records[self.records.binary_search_by_key(&dataset, |it| it.dataset).ok()?];
        Some(records.locate(stored)?.try_fold(0, |start, run| {
            let end = start + (run.end - run.start) as usize;
            buffer.resize(buffer.len().max(end), 0);
            self.file.read_exact_at(&mut buffer[start..end], run.start).map(|()| end)
        }))
    }
}
