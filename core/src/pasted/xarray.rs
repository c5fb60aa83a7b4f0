//! The text that xarray prints for a Dataset, a DataArray or a DataTree.

use super::{Outline, PastedError, numpy_type, path};
use crate::dataset::DataType;

pub(super) fn parse(text: &str) -> Result<Outline, PastedError> {
    let mut outline = Outline::default();
    let mut group = String::new();
    let mut lists_variables = false;
    // A DataArray's own type and chunks are on the lines between its title and the first section.
    let mut in_array_body = false;
    let mut lines =
        text.lines().map(|line| line.trim_start_matches(|it: char| it.is_whitespace() || "│├└─*".contains(it)));
    while let Some(line) = lines.next() {
        if let Some(name) = line.strip_prefix("Group: ") {
            group = path("", name.trim().trim_matches('/'))?;
            lists_variables = false;
        } else if let Some(rest) = line.strip_prefix("Dimensions:") {
            sizes(&mut outline, &group, rest, &mut lines)?;
        } else if let Some((_, title)) = line.split_once("xarray.DataArray") {
            let (name, rest) = title.split_once("' (").map_or(("data", title), |(name, _)| {
                (name.trim_start().trim_start_matches('\''), &title[name.len()..])
            });
            let dims = sizes(&mut outline, &group, rest, &mut lines)?;
            // NumPy prints no type for float64.
            outline.variable(&group, name, dims, DataType::Float64)?;
            in_array_body = true;
        } else if ["Coordinates:", "Data variables:", "Inherited coordinates:"].iter().any(|it| line.starts_with(it)) {
            (lists_variables, in_array_body) = (true, false);
        } else if ["Attributes:", "Indexes:", "Dimensions without"].iter().any(|it| line.starts_with(it)) {
            (lists_variables, in_array_body) = (false, false);
        } else if in_array_body {
            let Some(array) = outline.variables.last_mut() else { continue };
            let named = line.split_once("dtype=").and_then(|(_, rest)| rest.split([',', ')', ']']).next());
            array.dtype = named.and_then(|name| numpy_type(name.trim_matches('\''))).unwrap_or(array.dtype);
            array.chunks = dask_chunks(line).or(array.chunks.take());
        } else if lists_variables {
            variable(&mut outline, &group, line)?;
        }
    }
    Ok(outline)
}

/// Reads `(time: 12, lat: 5)`, which may run on over several lines, and returns the names.
fn sizes<'a>(
    outline: &mut Outline,
    group: &str,
    first: &'a str,
    lines: &mut impl Iterator<Item = &'a str>,
) -> Result<Vec<String>, PastedError> {
    let mut list = String::new();
    for line in std::iter::once(first.split_once('(').map_or(first, |(_, rest)| rest)).chain(lines) {
        let end = line.find(')');
        list += &line[..end.unwrap_or(line.len())];
        if end.is_some() {
            break;
        }
    }
    let mut names = Vec::new();
    for entry in list.split(',').filter(|entry| !entry.trim().is_empty()) {
        let (name, length) = entry.rsplit_once(':').unwrap_or((entry, ""));
        outline.dimension(group, name.trim(), length)?;
        names.push(name.trim().to_owned());
    }
    Ok(names)
}

/// Reads `tos  (time, j, i) float32 29kB dask.array<chunksize=(1, 5, 6), ...`. A scalar has no brackets and no plan.
fn variable(outline: &mut Outline, group: &str, line: &str) -> Result<(), PastedError> {
    let parts = line.split_once(" (").and_then(|(name, rest)| Some((name, rest.split_once(") ")?)));
    let Some((name, (dims, rest))) = parts else { return Ok(()) };
    let Some(type_name) = rest.split_whitespace().next() else { return Ok(()) };
    let name = name.trim();
    match numpy_type(type_name) {
        Some(dtype) => {
            let dims = dims.split(',').map(|dim| dim.trim().to_owned()).collect();
            outline.variable(group, name, dims, dtype)?.chunks = dask_chunks(rest);
        }
        None => outline.notes.push(format!("`{name}` is left out: NetCDF has no type `{type_name}`")),
    }
    Ok(())
}

fn dask_chunks(text: &str) -> Option<Vec<u64>> {
    let (lengths, _) = text.split_once("chunksize=(")?.1.split_once(')')?;
    lengths.split_terminator(',').map(|length| length.trim().parse().ok()).collect()
}
