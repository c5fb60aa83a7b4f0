//! Datatype messages, reduced to what decides how a variable converts.

use hdf5_reader::io::Cursor;

use super::file::{File, shared_messages};
use super::header::{Header, message};
use crate::dataset::{DataType, Number};
use crate::grid;
use crate::scan::error::{Fault, Result, damaged};
use crate::scan::{number, text};

const MAX_NESTING: u32 = 16;

#[derive(Clone, Debug)]
pub(super) struct Type {
    /// Bytes per stored element.
    pub(super) size: usize,
    pub(super) class: Class,
}

#[derive(Clone, Debug)]
pub(super) enum Class {
    /// An integer or IEEE float. An enum is its base integer with labels.
    Number {
        dtype: DataType,
        big_endian: bool,
        labels: Vec<(String, Number)>,
    },
    Float16 {
        big_endian: bool,
    },
    FixedText {
        space_padded: bool,
    },
    VlenText,
    /// Each field's name, offset and type.
    Compound(Vec<(String, usize, Type)>),
    Array(Vec<u64>, Box<Type>),
    /// A number that does not fill its bytes in the usual way. HDF5 can convert it to this type.
    Unusual(DataType),
    /// What Zarr cannot hold. The text ends the sentence "the variable ...".
    Other(&'static str),
}

impl Type {
    /// Reads a datatype message, or follows it to the named type that it stands for.
    pub(super) fn read(file: &File<'_>, body: &[u8], shared: bool) -> Result<Self> {
        if !shared {
            let mut anonymous = Self::parse(&mut Cursor::new(body), 0)?;
            anonymous.recognise_bool();
            return Ok(anonymous);
        }
        let skip = match body {
            [1, ..] => 8 + usize::from(file.length_size),
            [2, ..] | [3, 2, ..] => 2,
            _ => return Err(shared_messages()),
        };
        let address = Cursor::new(body.get(skip..).unwrap_or_default()).read_offset(file.offset_size)?;
        Self::parse(&mut Cursor::new(Header::read(file, address)?.require(message::DATATYPE)?), 0)
    }

    /// h5py stores a NumPy bool as an enum of FALSE and TRUE.
    fn recognise_bool(&mut self) {
        match &mut self.class {
            Class::Number { dtype: dtype @ DataType::Int8, labels, .. } if matches!(&labels[..], [(no, Number::Int(0)), (yes, Number::Int(1))] if no == "FALSE" && yes == "TRUE") =>
            {
                (*dtype, *labels) = (DataType::Bool, Vec::new());
            }
            Class::Compound(fields) => fields.iter_mut().for_each(|(_, _, field)| field.recognise_bool()),
            Class::Array(_, element) => element.recognise_bool(),
            _ => {}
        }
    }

    fn parse(cursor: &mut Cursor<'_>, depth: u32) -> Result<Self> {
        let (lead, size) = (cursor.read_u32_le()?, cursor.read_u32_le()? as usize);
        let (version, bits) = (lead >> 4 & 15, lead >> 8);
        if size == 0 {
            return Err(damaged("a type is empty"));
        } else if depth > MAX_NESTING {
            return Err(Fault::Limit(format!("a type in it is nested more than {MAX_NESTING} deep")));
        }
        let class = match lead & 15 {
            0 => integer(cursor, size, bits & 1 != 0, if bits & 8 != 0 { 'i' } else { 'u' })?,
            1 => float(cursor, size, bits)?,
            2 => cursor.skip(2).map(|()| Class::Other("has HDF5's time type, which no library reads"))?,
            3 => Class::FixedText { space_padded: bits & 15 == 2 },
            4 => integer(cursor, size, bits & 1 != 0, 'u')?,
            5 => cursor.skip((bits & 255) as usize).map(|()| Class::Other("is opaque, which Zarr cannot hold"))?,
            6 => {
                Class::Compound((0..bits & 0xffff).map(|_| field(cursor, version, size, depth)).collect::<Result<_>>()?)
            }
            7 => Class::Other("holds references to other objects, which Zarr cannot hold"),
            8 => enumeration(cursor, version, bits & 0xffff, size, depth)?,
            9 => match (Self::parse(cursor, depth + 1)?, bits & 15) {
                (_, 1) => Class::VlenText,
                _ => Class::Other("is ragged (of variable length), which Zarr cannot hold"),
            },
            10 => {
                let rank = usize::from(cursor.read_u8()?);
                cursor.skip(if version < 3 { 3 } else { 0 })?;
                let shape = lengths(cursor, rank)?;
                cursor.skip(if version < 3 { 4 * rank } else { 0 })?;
                Self::array(shape, Self::parse(cursor, depth + 1)?)?.sized(size)?.class
            }
            11 => {
                let part = Self::parse(cursor, depth + 1)?.sized(size / 2)?;
                Class::Compound(vec![("r".into(), 0, part.clone()), ("i".into(), size / 2, part)])
            }
            class => return Err(damaged(format!("{class} is no class of type"))),
        };
        Ok(Self { size, class })
    }

    fn array(shape: Vec<u64>, element: Self) -> Result<Self> {
        let size = u32::try_from(grid::volume(&shape).saturating_mul(element.size as u64)).ok();
        let size = size.filter(|&size| size > 0).ok_or_else(|| damaged("an array type is empty or too large"))?;
        Ok(Self { size: size as usize, class: Class::Array(shape, Box::new(element)) })
    }

    fn sized(self, size: usize) -> Result<Self> {
        if self.size == size { Ok(self) } else { Err(damaged("a type and its parts differ in size")) }
    }

    /// The number in `element`, if this is a numeric type.
    pub(super) fn number(&self, element: &[u8]) -> Option<Number> {
        match (&self.class, element.get(..self.size)?) {
            (&Class::Number { dtype, big_endian, .. }, bytes) => Some(number(dtype, big_endian, bytes)),
            (&Class::Float16 { big_endian }, bytes) => {
                let bits = number(DataType::UInt16, big_endian, bytes).as_int()?;
                Some(Number::Float(half::f16::from_bits(bits as u16).to_f64()))
            }
            _ => None,
        }
    }

    /// The string in `element`, if this is a string type and the string is not null.
    pub(super) fn text(&self, file: &File<'_>, element: &[u8]) -> Result<Option<String>> {
        self.with_text(file, element, str::to_owned)
    }

    /// Lends [`Self::text`] to `read`.
    pub(super) fn with_text<T>(
        &self,
        file: &File<'_>,
        element: &[u8],
        read: impl FnOnce(&str) -> T,
    ) -> Result<Option<T>> {
        let until_nul = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]);
            let is_padded = matches!(self.class, Class::FixedText { space_padded: true });
            read(if is_padded { text.trim_end_matches(' ') } else { &text })
        };
        match self.class {
            Class::VlenText => file.vlen(element, until_nul),
            Class::FixedText { .. } => Ok(Some(until_nul(element))),
            _ => Ok(None),
        }
    }
}

fn integer(cursor: &mut Cursor<'_>, size: usize, big_endian: bool, kind: char) -> Result<Class> {
    let (offset, precision) = (cursor.read_u16_le()?, usize::from(cursor.read_u16_le()?));
    Ok(match DataType::of(kind, size.min(16).next_power_of_two()) {
        Some(dtype) if dtype.size() == size && (offset, precision) == (0, 8 * size) => {
            Class::Number { dtype, big_endian: big_endian && size > 1, labels: Vec::new() }
        }
        Some(dtype) => Class::Unusual(dtype),
        None => Class::Other("has integers wider than 64 bits, which Zarr cannot hold"),
    })
}

fn float(cursor: &mut Cursor<'_>, size: usize, bits: u32) -> Result<Class> {
    let (big_endian, vax) = (bits & 1 != 0, bits & 0x40 != 0);
    let number = |dtype| Class::Number { dtype, big_endian, labels: Vec::new() };
    // The bit offset and precision, the place and width of the exponent and of the mantissa, and the bias.
    Ok(match (size, vax, cursor.read_bytes(12)?) {
        (2, false, [0, 0, 16, 0, 10, 5, 0, 10, 15, 0, 0, 0]) => Class::Float16 { big_endian },
        (4, false, [0, 0, 32, 0, 23, 8, 0, 23, 127, 0, 0, 0]) => number(DataType::Float32),
        (8, false, [0, 0, 64, 0, 52, 11, 0, 52, 255, 3, 0, 0]) => number(DataType::Float64),
        (..=4, ..) => Class::Unusual(DataType::Float32),
        (..=8, ..) => Class::Unusual(DataType::Float64),
        _ => Class::Other("has floats wider than 64 bits, which Zarr cannot hold"),
    })
}

/// The name of a field or a label, which older versions pad to eight bytes.
fn name(cursor: &mut Cursor<'_>, version: u32) -> Result<String> {
    let rest = cursor.slice_from(cursor.position())?;
    let len = memchr::memchr(0, rest).ok_or_else(|| damaged("a name in a type has no end"))?;
    cursor.skip(if version < 3 { (len + 1).next_multiple_of(8) } else { len + 1 })?;
    Ok(text(&rest[..len]))
}

fn lengths(cursor: &mut Cursor<'_>, count: usize) -> Result<Vec<u64>> {
    (0..count).map(|_| Ok(cursor.read_u32_le()?.into())).collect()
}

fn field(cursor: &mut Cursor<'_>, version: u32, record: usize, depth: u32) -> Result<(String, usize, Type)> {
    let name = name(cursor, version)?;
    let offset = cursor.read_uvar(if version < 3 { 4 } else { record.ilog(256) as usize + 1 })?;
    let mut shape = Vec::new();
    if version == 1 {
        let rank = cursor.read_bytes(12)?[0];
        shape = lengths(cursor, 4)?;
        shape.truncate(rank.into());
    }
    let element = Type::parse(cursor, depth + 1)?;
    let field = if shape.is_empty() { element } else { Type::array(shape, element)? };
    if offset + field.size as u64 > record as u64 {
        return Err(damaged(format!("the field `{name}` lies outside its record")));
    }
    Ok((name, offset as usize, field))
}

fn enumeration(cursor: &mut Cursor<'_>, version: u32, count: u32, size: usize, depth: u32) -> Result<Class> {
    let base = Type::parse(cursor, depth + 1)?.sized(size)?;
    let names: Vec<String> = (0..count).map(|_| name(cursor, version)).collect::<Result<_>>()?;
    let values = cursor.read_bytes(names.len().saturating_mul(size))?.chunks_exact(size);
    let Class::Number { dtype, big_endian, .. } = base.class else { return Ok(base.class) };
    let mut labels: Vec<_> = names.into_iter().zip(values.map(|value| number(dtype, big_endian, value))).collect();
    labels.sort_by_key(|(_, value)| value.as_int());
    Ok(Class::Number { dtype, big_endian, labels })
}
