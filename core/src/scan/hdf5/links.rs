//! The members of a group, from an old symbol table or from link messages, in the order that libnetcdf lists them.

use std::collections::btree_map::{BTreeMap, Entry};

use hdf5_reader::StorageBuffer;
use hdf5_reader::btree_v1::collect_btree_v1_leaves_storage;
use hdf5_reader::io::Cursor;
use hdf5_reader::local_heap::LocalHeap;
use hdf5_reader::messages::link::{self, LinkMessage, LinkTarget};
use hdf5_reader::messages::{link_info, symbol_table_msg};
use hdf5_reader::symbol_table::SymbolTableNode;

use super::file::File;
use super::header::{Header, message};
use crate::scan::error::{Result, damaged};
use crate::scan::text;

/// HDF5's own limit on the soft links in one path.
const MAX_SOFT_LINKS: u32 = 16;

/// In order of creation where that is tracked, and otherwise by name.
pub(super) fn read(file: &File<'_>, header: &Header) -> Result<Vec<LinkMessage>> {
    let File { offset_size, length_size, .. } = *file;
    let parse = |body: &[u8]| link::parse(&mut Cursor::new(body), offset_size, length_size, body.len());
    let mut links = Vec::new();
    for message in header.all(message::LINK) {
        links.push(parse(message.body)?);
    }
    if let Some(body) = header.get(message::LINK_INFO)? {
        let info = link_info::parse(&mut Cursor::new(body), offset_size, length_size, body.len())?;
        if let Some(heap) = file.defined(info.fractal_heap_address) {
            file.each_dense(heap, info.btree_name_index_address, |body, _| {
                links.push(parse(body)?);
                Ok(())
            })?;
        }
    }
    if let Some(body) = header.get(message::SYMBOL_TABLE)? {
        symbol_table(file, body, &mut links)?;
    }
    links.sort_by(|a, b| (a.creation_order, &a.name).cmp(&(b.creation_order, &b.name)));
    Ok(links)
}

fn symbol_table(file: &File<'_>, body: &[u8], links: &mut Vec<LinkMessage>) -> Result<()> {
    const SOFT_LINK: u32 = 2;
    let File { ref storage, offset_size, length_size, .. } = *file;
    let table = symbol_table_msg::parse(&mut Cursor::new(body), offset_size, length_size, body.len())?;
    let names = Names::read(file, table.heap_address)?;
    let leaves =
        collect_btree_v1_leaves_storage(storage, table.btree_address, offset_size, length_size, None, &[], None)?;
    for (_, address) in leaves {
        let count = Cursor::new(&file.bytes(address, 8)?[6..]).read_u16_le()?;
        let node = file.bytes(address, 8 + u64::from(count) * (2 * u64::from(offset_size) + 24))?;
        for entry in SymbolTableNode::parse(&mut Cursor::new(&node), offset_size, length_size)?.entries {
            let target = match entry.cache_type {
                SOFT_LINK => LinkTarget::Soft { path: names.get(file, Cursor::new(&entry.scratch).read_uvar(4)?)? },
                _ => LinkTarget::Hard { address: entry.object_header_address },
            };
            links.push(LinkMessage { name: names.get(file, entry.link_name_offset)?, target, creation_order: None });
        }
    }
    Ok(())
}

/// The strings in a local heap.
pub(super) struct Names(StorageBuffer);

impl Names {
    pub(super) fn read(file: &File<'_>, address: u64) -> Result<Self> {
        let heap = LocalHeap::parse_at_storage(&file.storage, address, file.offset_size, file.length_size)?;
        file.bytes(heap.data_segment_address, heap.data_segment_size).map(Self)
    }

    pub(super) fn get(&self, file: &File<'_>, offset: u64) -> Result<String> {
        let rest = usize::try_from(offset).ok().and_then(|offset| self.0.get(offset..));
        let name = rest.and_then(|rest| Some(&rest[..memchr::memchr(0, rest)?]));
        let name = name.ok_or_else(|| damaged("a name lies outside its heap"))?;
        file.cache.spend(name.len() as u64)?;
        Ok(text(name))
    }
}

/// Follows soft links, reading each group on their way once.
#[derive(Default)]
pub(super) struct Resolver(BTreeMap<u64, BTreeMap<String, LinkTarget>>);

impl Resolver {
    /// The address that a soft link in the group at `group` leads to, if it leads anywhere in this file.
    pub(super) fn resolve(&mut self, file: &File<'_>, group: u64, path: &str) -> Result<Option<u64>> {
        self.follow(file, group, path, &mut { MAX_SOFT_LINKS })
    }

    fn follow(&mut self, file: &File<'_>, group: u64, path: &str, links_left: &mut u32) -> Result<Option<u64>> {
        file.cache.spend(path.len() as u64)?;
        let mut at = if path.starts_with('/') { file.root } else { group };
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let members = match self.0.entry(at) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new
                    .insert(read(file, &Header::read(file, at)?)?.into_iter().map(|it| (it.name, it.target)).collect()),
            };
            let next = match members.get(name).cloned() {
                Some(LinkTarget::Hard { address }) => Some(address),
                Some(LinkTarget::Soft { path }) if *links_left > 0 => {
                    *links_left -= 1;
                    self.follow(file, at, &path, links_left)?
                }
                _ => None,
            };
            let Some(next) = next else { return Ok(None) };
            at = next;
        }
        Ok(Some(at))
    }
}
