//! The records of a conversion that may be interrupted or run in parts, and the statistics made of them at its end.

use anyhow::{Result, ensure};
use xxhash_rust::xxh3::xxh3_128;
use zarrplan_core::cube::Cube;
use zarrplan_core::dataset::join_path;
use zarrplan_core::training;
use zarrplan_core::zarr::metadata::WORK_FOLDER;

use super::{Ledger, PAGE_STEPS, Record};
use crate::convert::Writer;
use crate::storage::concurrently;

/// The records in an unfinished store's work folder.
pub struct Unfinished<'a>(pub Writer<'a>);

impl Unfinished<'_> {
    fn folder(&self, page: u64) -> String {
        format!("{WORK_FOLDER}/moments/{}/{page}", self.0.frozen.fingerprint)
    }

    /// Stores sorted records, before the journal names their objects. A file is named by its content, so runs and
    /// parts never replace each other's, and one that a kill cut short is known.
    pub fn keep(&self, records: &[Record]) -> Result<()> {
        for page in records.chunk_by(|a, b| a.place[0] / PAGE_STEPS == b.place[0] / PAGE_STEPS) {
            let bytes: Vec<u8> = page.iter().flat_map(|record| record.to_bytes()).collect();
            self.0.store.replace(&join_path(&self.folder(page[0].place[0] / PAGE_STEPS), &name(&bytes)), &bytes)?;
        }
        Ok(())
    }

    fn records(&self, page: u64) -> Result<Vec<Record>> {
        let (store, folder) = (self.0.store, self.folder(page));
        let read = |file: &String| {
            let bytes = store.get(&join_path(&folder, file))?.filter(|bytes| name(bytes) == *file).unwrap_or_default();
            anyhow::Ok(Vec::from_iter(Record::all_in(&bytes)))
        };
        let mut records = concurrently(&store.children(&folder)?, store.requests(), read)?.concat();
        records.sort_unstable_by_key(|record| record.place);
        // A chunk that was written twice was measured twice.
        records.dedup_by_key(|record| record.place);
        Ok(records)
    }

    /// Writes the ledger and the statistics, if `cube` is for training. Every chunk must have been written.
    pub fn conclude(&self, cube: &Cube) -> Result<()> {
        let Writer { frozen, format, store } = self.0;
        let Some(data) = training::position(&cube.variables).map(|at| &cube.variables[at]) else { return Ok(()) };
        let (mut ledger, counted) = (Ledger::new(store, &data.shape), training::counted_steps(cube)?);
        for number in 0..ledger.pages() {
            let mut page = ledger.blank_page(number);
            // A template has no values yet.
            if !data.segments.is_empty() {
                page.enter(&self.records(number)?);
                ensure!(
                    page.steps.clone().all(|step| page.has(step)),
                    "{} is damaged; remove {} and convert again",
                    store.location(&self.folder(number)),
                    store.root()
                );
            }
            ledger.add_up(&page, counted.as_ref().map(|counted| &counted[page.steps.start as usize..]));
            ledger.save_page(&page)?;
        }
        let codec = |name: &str| frozen.arrays.iter().find(|array| array.path == name).map(|array| array.codec);
        ledger.save(|name| Some((join_path(name, &format.keys().key(&[0])), codec(name)?)))
    }
}

fn name(bytes: &[u8]) -> String {
    format!("{:032x}", xxh3_128(bytes))
}
