//! An object's attributes, with NetCDF-4's bookkeeping set apart from the user's own.

use hdf5_reader::io::Cursor;
use hdf5_reader::messages::attribute_info;
use serde_json::Value;

use super::array::Space;
use super::datatype::{Class, Type};
use super::file::{File, shared_messages};
use super::header::{Header, message};
use crate::dataset::{Attribute, Attributes, DataType, Number};
use crate::scan::error::{Result, damaged};
use crate::scan::{numbers, text};

/// What the hidden attributes say about dimensions.
#[derive(Debug, Default)]
pub(super) struct Scales {
    /// The dataset is a dimension.
    pub(super) is_scale: bool,
    /// It is a dimension and no variable.
    pub(super) is_bare: bool,
    /// The dimension's number.
    pub(super) id: Option<i128>,
    /// The numbers of the dimensions of its axes.
    pub(super) axis_ids: Vec<i128>,
    /// For each axis, the address of the scale that is attached to it.
    pub(super) attached: Vec<Option<u64>>,
}

#[derive(Default)]
pub(super) struct Described {
    pub(super) attrs: Attributes,
    pub(super) scales: Scales,
    /// The attributes whose type JSON cannot hold.
    pub(super) left_out: Vec<String>,
}

pub(super) fn read(file: &File<'_>, header: &Header) -> Result<Described> {
    let mut reader = Reader { file, found: Vec::new(), described: Described::default() };
    for message in header.all(message::ATTRIBUTE) {
        if message.shared {
            return Err(shared_messages());
        }
        reader.add(message.body, message.order.into())?;
    }
    if let Some(body) = header.get(message::ATTRIBUTE_INFO)? {
        let info = attribute_info::parse(&mut Cursor::new(body), file.offset_size, file.length_size, body.len())?;
        if let Some(heap) = file.defined(info.fractal_heap_address) {
            file.each_dense(heap, info.btree_name_index_address, |body, order| reader.add(body, order))?;
        }
    }
    let Reader { mut found, mut described, .. } = reader;
    found.sort_by_key(|(order, ..)| *order);
    // `CLASS` and `NAME` are the user's own, except on a dimension.
    if described.scales.is_scale {
        found.retain(|(_, name, _)| name != "CLASS" && name != "NAME");
    }
    described.attrs = found.into_iter().map(|(_, name, value)| (name, value)).collect();
    Ok(described)
}

struct Reader<'a> {
    file: &'a File<'a>,
    found: Vec<(u32, String, Attribute)>,
    described: Described,
}

impl Reader<'_> {
    fn add(&mut self, body: &[u8], order: u32) -> Result<()> {
        let mut cursor = Cursor::new(body);
        let (version, flags) = (cursor.read_u8()?, cursor.read_u8()?);
        let lens = [cursor.read_u16_le()?, cursor.read_u16_le()?, cursor.read_u16_le()?].map(usize::from);
        let (flags, padding) = if version == 1 { (0, 8) } else { (flags, 1) };
        cursor.skip(usize::from(version >= 3))?;
        let [name, datatype, space] = lens.map(|len| cursor.read_bytes(len.next_multiple_of(padding)));
        let name = name?.split(|&byte| byte == 0).next().unwrap_or_default();
        if matches!(name, b"REFERENCE_LIST" | b"_NCProperties" | b"_nc3_strict") {
            return Ok(());
        }
        if flags & 2 != 0 {
            return Err(shared_messages());
        }
        let (datatype, space) = (Type::read(self.file, datatype?, flags & 1 != 0)?, Space::read(self.file, space?)?);
        let len = usize::try_from(space.volume().saturating_mul(datatype.size as u64));
        let data = cursor.read_bytes(len.map_err(|_| damaged("an attribute is larger than its header"))?)?;

        let scales = &mut self.described.scales;
        let integers = || data.chunks_exact(datatype.size).filter_map(|element| datatype.number(element)?.as_int());
        match name {
            b"_Netcdf4Dimid" => scales.id = integers().next(),
            b"_Netcdf4Coordinates" => scales.axis_ids = integers().collect(),
            b"DIMENSION_LIST" if matches!(datatype.class, Class::Other(_)) => {
                // Of several scales on one axis, libnetcdf takes the last.
                let size = usize::from(self.file.offset_size);
                let last = |list: &[u8]| Cursor::new(list.chunks_exact(size).last()?).read_uvar(size).ok();
                let attached = data.chunks_exact(datatype.size).map(|list| Ok(self.file.vlen(list, last)?.flatten()));
                scales.attached = attached.collect::<Result<_>>()?;
            }
            _ => match value(self.file, &datatype, data)? {
                Some(value) => {
                    match (name, &value) {
                        (b"CLASS", Attribute::Text(class)) => scales.is_scale = class == "DIMENSION_SCALE",
                        (b"NAME", Attribute::Text(label)) => {
                            scales.is_bare = label.starts_with("This is a netCDF dimension but not a netCDF variable");
                        }
                        _ => {}
                    }
                    self.found.push((order, text(name), value));
                }
                None => self.described.left_out.push(text(name)),
            },
        }
        Ok(())
    }
}

fn value(file: &File<'_>, datatype: &Type, data: &[u8]) -> Result<Option<Attribute>> {
    let elements = data.chunks_exact(datatype.size);
    Ok(match datatype.class {
        Class::Number { dtype, big_endian, .. } if dtype != DataType::Bool => {
            Some(numbers(file.cache, dtype, big_endian, data)?)
        }
        Class::Float16 { .. } => {
            Some(Attribute::Numbers(DataType::Float32, elements.filter_map(|half| datatype.number(half)).collect()))
        }
        Class::FixedText { space_padded: false } if elements.len() <= 1 => Some(Attribute::Text(text(data))),
        Class::Array(_, ref element) => return value(file, element, data),
        _ => match json(file, datatype, data)? {
            Some(Value::String(text)) => Some(Attribute::Text(text)),
            other => other.map(Attribute::Json),
        },
    })
}

/// The elements in `data` as a list, or alone if there is one.
fn json(file: &File<'_>, datatype: &Type, data: &[u8]) -> Result<Option<Value>> {
    let one = |element: &[u8]| -> Result<Option<Value>> {
        file.cache.spend(size_of::<Value>() as u64)?;
        Ok(match (&datatype.class, datatype.number(element)) {
            (Class::Number { dtype: DataType::Bool, .. }, _) => Some((element[0] != 0).into()),
            (_, Some(Number::Int(int))) => serde_json::Number::from_i128(int).map(Value::Number),
            (_, Some(Number::Float(float))) => Some(float.into()),
            (Class::FixedText { .. } | Class::VlenText, _) => {
                Some(datatype.text(file, element)?.unwrap_or_default().into())
            }
            (Class::Array(_, inner), _) => json(file, inner, element)?,
            (Class::Compound(fields), _) => {
                let entry = |(name, offset, field): &(String, usize, Type)| {
                    file.cache.spend(name.len() as u64)?;
                    Ok(json(file, field, &element[*offset..][..field.size])?.map(|value| (name.clone(), value)))
                };
                fields.iter().map(entry).collect::<Result<Option<_>>>()?.map(Value::Object)
            }
            _ => None,
        })
    };
    let values: Option<Vec<Value>> = data.chunks_exact(datatype.size).map(one).collect::<Result<_>>()?;
    Ok(values.map(|mut values| if values.len() == 1 { values.remove(0) } else { Value::Array(values) }))
}
