//! An open HDF5 file: its superblock, and reads at its addresses, which count from the end of any user block.

use std::cell::RefCell;
use std::io;

use hdf5_reader::btree_v2::{BTreeV2Header, BTreeV2Record, collect_btree_v2_records_storage};
use hdf5_reader::error::Error;
use hdf5_reader::fractal_heap::{FractalHeap, FractalHeapDirectBlockCache};
use hdf5_reader::io::Cursor;
use hdf5_reader::superblock::Superblock;
use hdf5_reader::{Storage, StorageBuffer};

use super::header::{Header, message};
use super::heaps::Heaps;
use crate::scan::cache::Cache;
use crate::scan::error::{Fault, Result, damaged};
use crate::source::ReadAt;

/// The file as `hdf5-reader` wants it.
pub(super) struct Addresses<'a> {
    cache: &'a Cache,
    base: u64,
}

impl Storage for Addresses<'_> {
    fn len(&self) -> u64 {
        self.cache.size() - self.base
    }

    fn read_range(&self, address: u64, len: usize) -> std::result::Result<StorageBuffer, Error> {
        self.cache.bytes(address.saturating_add(self.base), len as u64).map_err(|fault| match fault {
            Fault::Io(error) => Error::Io(error),
            Fault::Damaged(what) => Error::InvalidData(what),
            _ => Error::OffsetOutOfBounds(address),
        })
    }
}

pub(super) struct File<'a> {
    pub(super) cache: &'a Cache,
    pub(super) storage: Addresses<'a>,
    /// Bytes in an address.
    pub(super) offset_size: u8,
    /// Bytes in a length.
    pub(super) length_size: u8,
    pub(super) root: u64,
    global_heaps: RefCell<Heaps>,
}

impl<'a> File<'a> {
    pub(super) fn open(cache: &'a Cache, base: u64) -> Result<Self> {
        let storage = Addresses { cache, base };
        let superblock = Superblock::parse_from_storage(&storage).map_err(|error| match error {
            Error::UnexpectedEof { .. } => Fault::CutOff { size: cache.size(), needed: cache.size() + 1 },
            other => other.into(),
        })?;
        let Superblock { offset_size, length_size, eof_address, .. } = superblock;
        cache.require(0, eof_address)?;
        let root = superblock.root_object_header_address()?;
        let file = Self { cache, storage, offset_size, length_size, root, global_heaps: RefCell::default() };
        match superblock.extension_address.and_then(|address| file.defined(address)) {
            Some(address) if Header::read(&file, address)?.has(message::SHARED_TABLE) => {
                Err(Fault::Declined("HDF5's table of shared header messages".into()))
            }
            _ => Ok(file),
        }
    }

    pub(super) fn bytes(&self, address: u64, len: u64) -> Result<StorageBuffer> {
        let len = usize::try_from(len).map_err(|_| Fault::Io(io::ErrorKind::OutOfMemory.into()))?;
        Ok(self.storage.read_range(address, len)?)
    }

    /// The offset in the file of `len` bytes of data at `address`.
    pub(super) fn locate(&self, address: u64, len: u64) -> Result<u64> {
        let offset = address.saturating_add(self.storage.base);
        self.cache.require(offset, len)?;
        Ok(offset)
    }

    /// Reads an address, which may be the undefined one.
    pub(super) fn address(&self, cursor: &mut Cursor<'_>) -> Result<Option<u64>> {
        Ok(self.defined(cursor.read_offset(self.offset_size)?))
    }

    pub(super) fn defined(&self, address: u64) -> Option<u64> {
        (!Cursor::is_undefined_offset(address, self.offset_size)).then_some(address)
    }

    pub(super) fn length(&self, cursor: &mut Cursor<'_>) -> Result<u64> {
        Ok(cursor.read_length(self.length_size)?)
    }

    /// Shows `read` the bytes behind a variable-length element, unless it is null.
    pub(super) fn vlen<T>(&self, element: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let parts = element.get(4..).and_then(|rest| rest.split_at_checked(self.offset_size.into()));
        let parts = parts.and_then(|(address, rest)| Some((number(address), u32::from_le_bytes(*rest.first_chunk()?))));
        let (address, index) = parts.ok_or_else(|| damaged("the place of a string or list is cut short"))?;
        let address = self.defined(address).filter(|&address| address != 0);
        address.map(|address| self.global_object(address, index, read)).transpose()
    }

    pub(super) fn global_object<T>(&self, address: u64, index: u32, read: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let mut heaps = self.global_heaps.borrow_mut();
        let data = heaps.object(self, address, index)?;
        self.cache.spend(data.len() as u64)?;
        Ok(read(data))
    }

    /// Visits the links or attributes that a fractal heap holds, with the creation order of attributes.
    pub(super) fn each_dense(
        &self,
        heap: u64,
        name_index: u64,
        mut visit: impl FnMut(&[u8], u32) -> Result<()>,
    ) -> Result<()> {
        let Self { ref storage, offset_size, length_size, .. } = *self;
        let heap = FractalHeap::parse_at_storage(storage, heap, offset_size, length_size)?;
        // Undoing its filters would escape the scan's budget.
        if heap.io_filters_len > 0 {
            return Err(Fault::Declined("a compressed heap of links".into()));
        }
        let index = BTreeV2Header::parse_at_storage(storage, name_index, offset_size, length_size)?;
        let mut blocks = FractalHeapDirectBlockCache::default();
        for record in collect_btree_v2_records_storage(storage, &index, offset_size, length_size, None, &[], None)? {
            let (mut id, order) = match record {
                BTreeV2Record::LinkNameHash { heap_id, .. } => (heap_id, 0),
                BTreeV2Record::AttributeNameHash { flags, .. } if flags & SHARED != 0 => return Err(shared_messages()),
                BTreeV2Record::AttributeNameHash { heap_id, creation_order, .. } => (heap_id, creation_order),
                _ => return Err(damaged("an index of names holds something else")),
            };
            let heap = self.innermost(heap.clone(), &mut id)?;
            let message = heap.get_object_storage_cached(&id, storage, offset_size, length_size, &mut blocks)?;
            self.cache.spend(message.len() as u64)?;
            visit(&message, order)?;
        }
        Ok(())
    }

    /// The table of blocks that holds the object `id`, as a heap of its own, with `id` changed to count from there.
    /// `hdf5-reader` misplaces what lies in a nested table, as all does past the first 512 KiB of a heap.
    ///
    /// A table has rows of `width` blocks. They double in size from the third row on, and the large ones are tables.
    fn innermost(&self, mut heap: FractalHeap, id: &mut [u8]) -> Result<FractalHeap> {
        let (width, offset_bytes) = (u64::from(heap.table_width), usize::from(heap.max_heap_size.div_ceil(8)));
        // The library walks a table block by block.
        self.cache.spend(width * u64::from(heap.current_rows_in_root_indirect))?;
        let Some([0, field @ ..]) = id.get_mut(..=offset_bytes.min(8)) else { return Ok(heap) };
        let (mut offset, row_bytes) =
            (Cursor::new(field).read_uvar(field.len())?, width.saturating_mul(heap.starting_block_size));
        while let Some(doublings) = offset.checked_div(row_bytes).and_then(u64::checked_ilog2) {
            let size = heap.starting_block_size << doublings;
            if size <= heap.max_direct_block_size {
                break;
            }
            let (entry, address) = (u64::from(doublings) * width + offset / size, u64::from(self.offset_size));
            let place = heap.root_block_address.saturating_add(5 + offset_bytes as u64 + (1 + entry) * address);
            heap.root_block_address = Cursor::new(&self.bytes(place, address)?).read_offset(self.offset_size)?;
            heap.current_rows_in_root_indirect = (size / row_bytes).max(1).ilog2() as u16 + 1;
            offset %= size;
        }
        field.copy_from_slice(&offset.to_le_bytes()[..field.len()]);
        Ok(heap)
    }
}

/// An address or a length, for loops over millions of them, where a [`Cursor`] would take most of the time.
pub(super) fn number(bytes: &[u8]) -> u64 {
    let narrow = || bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte));
    bytes.as_array().map_or_else(narrow, |bytes| u64::from_le_bytes(*bytes))
}

/// The flag of a message that only points to the real one.
pub(super) const SHARED: u8 = 2;

/// A file with a table of shared messages is declined when it is opened, so in any other a pointer there is damage.
pub(super) fn shared_messages() -> Fault {
    damaged("a message points into a table that the file does not have")
}
