//! Global heaps, which hold strings and lists of any length.
//!
//! A variable's strings lie in one heap after another, so a heap is let go when the next is needed. One that is needed
//! a second time is kept, and none is read more than twice.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use hdf5_reader::StorageBuffer;

use super::file::{File, number};
use crate::scan::error::{Result, damaged};

#[derive(Default)]
pub(super) struct Heaps {
    last: Option<Rc<Heap>>,
    /// Each heap that was read, with its content if that was more than once.
    seen: BTreeMap<u64, Option<Rc<Heap>>>,
}

impl Heaps {
    /// The object numbered `index` in the heap at `address`.
    pub(super) fn object(&mut self, file: &File<'_>, address: u64, index: u32) -> Result<&[u8]> {
        if self.last.as_ref().is_none_or(|last| last.address != address) {
            let known = self.seen.get(&address).cloned();
            let heap = known.clone().flatten().map_or_else(|| Heap::read(file, address).map(Rc::new), Ok)?;
            self.seen.insert(address, known.map(|_| Rc::clone(&heap)));
            self.last = Some(heap);
        }
        let object = self.last.as_ref().and_then(|heap| heap.object(index));
        object.ok_or_else(|| damaged("a string or list is missing from its heap"))
    }
}

struct Heap {
    address: u64,
    bytes: StorageBuffer,
    /// Each object's number and place, sorted. They count from 1, mostly without a gap.
    objects: Vec<(u32, Range<usize>)>,
}

impl Heap {
    fn read(file: &File<'_>, address: u64) -> Result<Self> {
        // The heap and each object start with eight bytes and a length, and all are padded to eight bytes.
        let head = (8 + usize::from(file.length_size)).next_multiple_of(8);
        let length = |head: &[u8]| number(&head[8..][..file.length_size.into()]);
        let start = file.bytes(address, head as u64)?;
        if !start.starts_with(b"GCOL\x01") {
            return Err(damaged("a string or list points to no heap"));
        }
        let held = file.bytes(address, length(&start))?;
        let (bytes, mut objects, mut at) = (&held[..], Vec::new(), head);
        // The number 0 marks the free space at the end.
        while let Some(own) = bytes.get(at..at + head).filter(|own| own[..2] != [0, 0]) {
            let len = usize::try_from(length(own)).ok().filter(|len| *len <= bytes.len() - at - head);
            let len = len.ok_or_else(|| damaged("a string or list is longer than its heap"))?;
            objects.push((u16::from_le_bytes([own[0], own[1]]).into(), at + head..at + head + len));
            at += head + len.next_multiple_of(8);
        }
        objects.sort_by_key(|it| it.0);
        Ok(Self { address, bytes: held, objects })
    }

    fn object(&self, index: u32) -> Option<&[u8]> {
        let dense = self.objects.get(index.checked_sub(1)? as usize).filter(|it| it.0 == index);
        let found = || self.objects.binary_search_by_key(&index, |it| it.0).ok().map(|at| &self.objects[at]);
        Some(&self.bytes[dense.or_else(found)?.1.clone()])
    }
}
