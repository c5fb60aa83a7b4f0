//! Object headers, split into their raw messages.
//!
//! `hdf5-reader` parses every message of a header or none, misreads old layout messages and loses flags that matter
//! here. So this module walks headers itself, and the library supplies the heaps, trees and chunk indexes.

use std::collections::BTreeSet;
use std::ops::Range;

use hdf5_reader::StorageBuffer;
use hdf5_reader::checksum::jenkins_lookup3;
use hdf5_reader::io::Cursor;

use super::file::{File, SHARED, shared_messages};
use crate::scan::error::{Result, damaged};

/// The numbers of the messages that a scan reads.
pub(super) mod message {
    pub const DATASPACE: u16 = 1;
    pub const LINK_INFO: u16 = 2;
    pub const DATATYPE: u16 = 3;
    pub const OLD_FILL: u16 = 4;
    pub const FILL: u16 = 5;
    pub const LINK: u16 = 6;
    pub const EXTERNAL_FILES: u16 = 7;
    pub const LAYOUT: u16 = 8;
    pub const FILTERS: u16 = 11;
    pub const ATTRIBUTE: u16 = 12;
    pub const SHARED_TABLE: u16 = 15;
    pub const CONTINUATION: u16 = 16;
    pub const SYMBOL_TABLE: u16 = 17;
    pub const ATTRIBUTE_INFO: u16 = 21;
}

/// One message.
pub(super) struct Message<'a> {
    pub(super) body: &'a [u8],
    pub(super) shared: bool,
    /// The creation order of an attribute, or 0 where that is not tracked.
    pub(super) order: u16,
}

struct Entry {
    kind: u16,
    flags: u8,
    order: u16,
    block: usize,
    body: Range<usize>,
}

/// The messages of a group, a dataset or a named type.
#[derive(Default)]
pub(super) struct Header {
    blocks: Vec<StorageBuffer>,
    entries: Vec<Entry>,
}

impl Header {
    pub(super) fn read(file: &File<'_>, address: u64) -> Result<Self> {
        let start = file.bytes(address, 16)?;
        // Version 2 has signatures and checksums, and may number its attributes.
        let (flags, prefix, len) = match *start {
            [1, _, _, _, _, _, _, _, a, b, c, d, ..] => (None, 16, u32::from_le_bytes([a, b, c, d]).into()),
            [b'O', b'H', b'D', b'R', 2, flags, ..] => {
                let at = 6 + if flags & 0x20 != 0 { 16 } else { 0 } + if flags & 0x10 != 0 { 4 } else { 0 };
                let width = 1 << (flags & 3);
                let len = Cursor::new(&file.bytes(address + at, width)?).read_uvar(width as usize)?;
                (Some(flags), at + width, len.saturating_add(4))
            }
            _ => return Err(damaged(format!("there is no object at address {address}"))),
        };

        let mut header = Self::default();
        let mut continued = BTreeSet::new();
        let mut blocks = vec![(address, len.saturating_add(prefix), prefix as usize)];
        while let Some(&(address, len, prefix)) = blocks.get(header.blocks.len()) {
            let first = header.entries.len();
            header.add_block(file.bytes(address, len)?, prefix, flags)?;
            file.cache.spend(((header.entries.len() - first + 1) * size_of::<Entry>()) as u64)?;
            for entry in header.entries[first..].iter().filter(|entry| entry.kind == message::CONTINUATION) {
                let mut body = Cursor::new(&header.blocks[entry.block][entry.body.clone()]);
                let (next, len) = (body.read_offset(file.offset_size)?, file.length(&mut body)?);
                if !continued.insert(next) {
                    return Err(damaged("an object's header continues into itself"));
                }
                blocks.push((next, len, if flags.is_some() { 4 } else { 0 }));
            }
        }
        Ok(header)
    }

    fn add_block(&mut self, block: StorageBuffer, prefix: usize, flags: Option<u8>) -> Result<()> {
        let messages = match (flags, block.split_last_chunk()) {
            (None, _) => &block[..],
            (_, Some((data, checksum))) if jenkins_lookup3(data).to_le_bytes() == *checksum => data,
            _ => return Err(damaged("the checksum of an object's header does not match")),
        };
        let lead = flags.map_or(8, |flags| if flags & 4 != 0 { 6 } else { 4 });
        let mut at = prefix;
        while let Some(lead_bytes) = messages.get(at..at + lead) {
            let pair = |at: usize| u16::from_le_bytes([lead_bytes[at], lead_bytes[at + 1]]);
            let (kind, len, flags, order) = match lead {
                8 => (pair(0), pair(2), lead_bytes[4], 0),
                _ => (lead_bytes[0].into(), pair(1), lead_bytes[3], if lead == 6 { pair(4) } else { 0 }),
            };
            let body = at + lead..at + lead + usize::from(len);
            at = body.end;
            if at > messages.len() {
                return Err(damaged("a message runs past the end of its header"));
            }
            if kind != 0 {
                self.entries.push(Entry { kind, flags, order, block: self.blocks.len(), body });
            }
        }
        self.blocks.push(block);
        Ok(())
    }

    pub(super) fn all(&self, kind: u16) -> impl Iterator<Item = Message<'_>> {
        self.entries.iter().filter(move |entry| entry.kind == kind).map(|entry| Message {
            body: &self.blocks[entry.block][entry.body.clone()],
            shared: entry.flags & SHARED != 0,
            order: entry.order,
        })
    }

    pub(super) fn has(&self, kind: u16) -> bool {
        self.all(kind).next().is_some()
    }

    /// The first message of a kind that cannot be shared with another object.
    pub(super) fn get(&self, kind: u16) -> Result<Option<&[u8]>> {
        match self.all(kind).next() {
            Some(message) if message.shared => Err(shared_messages()),
            message => Ok(message.map(|message| message.body)),
        }
    }

    pub(super) fn require(&self, kind: u16) -> Result<&[u8]> {
        self.get(kind)?.ok_or_else(|| damaged("a dataset lacks its type, shape or layout"))
    }
}
