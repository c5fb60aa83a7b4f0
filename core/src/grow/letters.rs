//! xarray stores a NetCDF array of letters as strings, without its last axis. Inputs for such a store follow suit.

use std::sync::Arc;

use super::{GrowError, form};
use crate::combine::Contents;
use crate::cube::{Cube, CubeVariable, Segment, Source};
use crate::dataset::{DataType, Storage, Values, Variable};

/// `given` with its letters joined, if that is how `stored` has them.
pub(super) fn joined(
    cube: &Cube,
    given: &CubeVariable,
    stored: &Variable,
    contents: &dyn Contents,
) -> Result<Option<CubeVariable>, GrowError> {
    let (DataType::Char, Some((&width, shape))) = (given.dtype, given.shape.split_last()) else { return Ok(None) };
    let is_one_letter = stored.dtype == DataType::Char && width == 1 && shape.len() == stored.shape.len();
    if width == 0 || stored.dtype != DataType::String && !is_one_letter {
        return Ok(None);
    }
    let mut values = form::values(cube, given, contents)?;
    if !is_one_letter {
        let string = |letters| String::from_utf8_lossy(letters).trim_end_matches('\0').to_owned();
        values = Arc::new(Values::Text(values.bytes().chunks(width as usize).map(string).collect()));
    }
    let (dims, shape, dtype) = (given.dims[..shape.len()].to_vec(), shape.to_vec(), stored.dtype);
    let computed = Variable {
        dims: dims.as_slice().into(),
        shape: shape.clone(),
        dtype,
        storage: Storage::Inline,
        values: Some(values.clone()),
        ..cube.stored(&given.sources[0]).1.clone()
    };
    let sources = vec![Source { computed: Some(Arc::new(computed)), ..given.sources[0].clone() }];
    let segments = Vec::from_iter((!shape.contains(&0)).then(|| Segment::whole(0, &shape)));
    Ok(Some(CubeVariable { dims, shape, dtype, sources, segments, values: Some(values), ..given.clone() }))
}
