//! What an HDF5 dataset's header says: its shape, type, fill, filters and layout.

use hdf5_reader::io::Cursor;
use hdf5_reader::messages::filter_pipeline;

use super::attributes::{self, Described};
use super::datatype::Type;
use super::file::File;
use super::header::{Header, message};
use super::layout::Layout;
use crate::filter::Filter;
use crate::grid;
use crate::scan::error::{Result, damaged};

/// As a greatest length: the axis can grow without limit.
pub(super) const UNLIMITED: u64 = u64::MAX;
/// HDF5's own limit.
const MAX_RANK: u8 = 32;

/// A dataspace.
pub(super) struct Space {
    /// A null dataspace, which has no elements, has the shape `[0]`.
    pub(super) shape: Vec<u64>,
    pub(super) max_shape: Option<Vec<u64>>,
}

impl Space {
    pub(super) fn read(file: &File<'_>, body: &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(body);
        let (rank, flags) = match *cursor.read_bytes(4)? {
            [2, _, _, 2] => return Ok(Self { shape: vec![0], max_shape: None }),
            [2, rank @ ..=MAX_RANK, flags, _] => (rank, flags),
            [1, rank @ ..=MAX_RANK, flags, _] => cursor.skip(4).map(|()| (rank, flags))?,
            _ => return Err(damaged("a shape cannot be read")),
        };
        let shape: Vec<u64> = (0..rank).map(|_| file.length(&mut cursor)).collect::<Result<_>>()?;
        let mut greatest = |_| {
            let len = file.length(&mut cursor)?;
            Ok(if Cursor::is_undefined_offset(len, file.length_size) { UNLIMITED } else { len })
        };
        let max_shape: Option<Vec<u64>> =
            (flags & 1 != 0).then(|| (0..rank).map(&mut greatest).collect::<Result<_>>()).transpose()?;
        if shape.iter().zip(max_shape.iter().flatten()).any(|(len, greatest)| len > greatest) {
            return Err(damaged("an axis is longer than its own limit"));
        }
        Ok(Self { shape, max_shape })
    }

    pub(super) fn volume(&self) -> u64 {
        grid::volume(&self.shape)
    }

    pub(super) fn max_shape(&self) -> &[u64] {
        self.max_shape.as_deref().unwrap_or(&self.shape)
    }

    pub(super) fn is_unlimited(&self, axis: usize) -> bool {
        self.max_shape()[axis] == UNLIMITED
    }
}

/// An HDF5 dataset.
pub(super) struct Array {
    pub(super) name: String,
    /// A position in the list of groups.
    pub(super) group: usize,
    pub(super) address: u64,
    pub(super) space: Space,
    pub(super) datatype: Type,
    pub(super) layout: Layout,
    pub(super) filters: Vec<Filter>,
    /// One stored element, if the file defines a fill.
    pub(super) fill: Option<Vec<u8>>,
    /// The writer asked for no filling, so HDF5 leaves what was never written undefined.
    pub(super) never_filled: bool,
    pub(super) described: Described,
}

impl Array {
    pub(super) fn read(file: &File<'_>, header: &Header, name: String, group: usize, address: u64) -> Result<Self> {
        let space = Space::read(file, header.require(message::DATASPACE)?)?;
        let datatype = header.all(message::DATATYPE).next().ok_or_else(|| damaged("a dataset has no type"))?;
        let datatype = Type::read(file, datatype.body, datatype.shared)?;
        let layout = Layout::read(file, header, space.shape.len(), datatype.size)?;
        let mut filters = Vec::new();
        if let (Some(body), Layout::Chunked(_)) = (header.get(message::FILTERS)?, &layout) {
            let mut cursor = Cursor::new(body);
            let pipeline = filter_pipeline::parse(&mut cursor, file.offset_size, file.length_size, body.len())?;
            let known = pipeline.filters.iter();
            filters
                .extend(known.map(|it| Filter::from_hdf5(it.id, it.name.as_deref(), &it.client_data, datatype.size)));
        }
        let (fill, never_filled) = fill(header)?;
        let fill = fill.filter(|fill| fill.len() == datatype.size).map(<[u8]>::to_vec);
        let described = attributes::read(file, header)?;
        Ok(Self { name, group, address, space, datatype, layout, filters, fill, never_filled, described })
    }

    /// Whether it is a NetCDF dimension that has no variable.
    pub(super) fn is_bare_dimension(&self) -> bool {
        self.described.scales.is_scale && self.described.scales.is_bare
    }
}

/// The fill's bytes, and whether filling is turned off.
fn fill(header: &Header) -> Result<(Option<&[u8]>, bool)> {
    const NEVER: u8 = 1;
    let (sized, time) = match header.get(message::FILL)? {
        Some([1 | 2, _, time, defined, sized @ ..]) => ((*defined != 0).then_some(sized), *time),
        Some([3, flags, sized @ ..]) => ((flags & 0x20 != 0).then_some(sized), flags >> 2 & 3),
        Some(_) => return Err(damaged("a fill value cannot be read")),
        None => (header.get(message::OLD_FILL)?, 0),
    };
    let value =
        sized.and_then(<[u8]>::split_first_chunk).and_then(|(len, rest)| rest.get(..u32::from_le_bytes(*len) as usize));
    Ok((value, time == NEVER))
}
