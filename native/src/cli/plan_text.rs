//! A plan as text for a terminal.

use std::io::{self, Write};

use zarrplan_core::plan::{Assessment, Frontier, ReadCost, Report, VariableReport};
use zarrplan_core::recipe::StorageKind;
use zarrplan_core::size::{ByteSize, duration, grouped, rounded};

/// Names past this many are counted, not listed.
const NAMES_SHOWN: usize = 8;

/// Indented rows. The first column and those from `text_from` are set left, the others right.
pub fn columns(rows: &[Vec<String>], text_from: usize) -> Vec<String> {
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|it| it.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if column == 0 || column >= text_from { format!("  {cell:width$}") } else { format!("  {cell:>width$}") }
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// Writes rows as [`columns`].
pub fn table(out: &mut impl Write, rows: &[Vec<String>], text_from: usize) -> io::Result<()> {
    columns(rows, text_from).iter().try_for_each(|line| writeln!(out, "{line}"))
}

/// `8760×1×1`.
pub fn shape(lengths: &[u64]) -> String {
    lengths.iter().map(u64::to_string).collect::<Vec<_>>().join("×")
}

/// Where estimates are for: "from a local disk".
pub fn origin(storage: StorageKind) -> &'static str {
    match storage {
        StorageKind::Local => "from a local disk",
        StorageKind::Hpc => "from a cluster's file system",
        StorageKind::Cloud => "from an object store",
    }
}

/// `1 chunk`, `1,024 chunks`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

fn listed(names: &[&str]) -> String {
    let shown = names[..names.len().min(NAMES_SHOWN)].join(", ");
    if names.len() > NAMES_SHOWN { format!("{shown} and {} more", names.len() - NAMES_SHOWN) } else { shown }
}

/// Writes a table for each kind of variable, then the totals.
pub fn report(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let mut whole = Vec::new();
    let mut kinds: Vec<(&VariableReport, Vec<&str>)> = Vec::new();
    let is_dull = |it: &VariableReport| it.planned.chunk_count <= 1 && (it.is_coordinate || it.dims.len() <= 1);
    let all_dull = report.variables.values().all(is_dull);
    for (name, variable) in &report.variables {
        let same = |other: &VariableReport| {
            let source = |it: &VariableReport| it.source.as_ref().map(|source| source.layout.clone());
            (&other.dims, &other.shape, other.dtype) == (&variable.dims, &variable.shape, variable.dtype)
                && other.planned.layout == variable.planned.layout
                && source(other) == source(variable)
        };
        if is_dull(variable) && (variable.is_coordinate || !all_dull) {
            whole.push(name.as_str());
        } else if let Some((_, names)) = kinds.iter_mut().find(|(other, _)| same(other)) {
            names.push(name);
        } else {
            kinds.push((variable, vec![name]));
        }
    }
    for (variable, names) in &kinds {
        let each = if names.len() > 1 { " each" } else { "" };
        writeln!(out, "{}: {}, {}{each}", listed(names), variable.dtype, ByteSize(variable.bytes))?;
        layout(out, variable)?;
        reads(out, variable)?;
        writeln!(out)?;
    }
    if !whole.is_empty() {
        writeln!(out, "In one chunk each: {}.", listed(&whole))?;
    }
    let (size, objects) = (ByteSize(report.bytes), counted(report.objects, "object"));
    writeln!(out, "{size} decoded, in {objects}. Times are estimates for xarray reading {}.", origin(report.storage))
}

fn layout(out: &mut impl Write, variable: &VariableReport) -> io::Result<()> {
    let row = |label: &str, cells: Vec<String>, note: String| [vec![label.to_owned()], cells, vec![note]].concat();
    let lengths = |label, lengths: &[u64], note| row(label, lengths.iter().map(u64::to_string).collect(), note);
    let spans = |extents: &[Option<String>]| {
        let cells = extents.iter().map(|extent| extent.clone().unwrap_or_default()).collect();
        extents.iter().any(Option::is_some).then(|| row("", cells, String::new()))
    };
    let chunks = |it: &Assessment| format!("{} of {}", counted(it.chunk_count, "chunk"), ByteSize(it.chunk_bytes));

    let planned = &variable.planned;
    let mut rows =
        vec![row("", variable.dims.clone(), String::new()), lengths("array", &variable.shape, String::new())];
    if let (Some(expected), Some(bytes)) = (&variable.expected_shape, variable.append_bytes) {
        rows.push(lengths("expected", expected, format!("an append rewrites up to {}", ByteSize(bytes))));
    }
    rows.push(lengths("chunk", &planned.layout.chunks, chunks(planned)));
    rows.extend(spans(&planned.chunk_extents));
    if let (Some(shards), Some(bytes)) = (&planned.layout.shards, planned.shard_bytes) {
        rows.push(lengths("shard", shards, format!("{} of {}", counted(planned.objects, "shard"), ByteSize(bytes))));
        rows.extend(planned.shard_extents.as_deref().and_then(spans));
    }
    rows.extend(variable.source.iter().map(|source| lengths("source", &source.layout.chunks, chunks(source))));
    table(out, &rows, variable.dims.len() + 1)
}

fn reads(out: &mut impl Write, variable: &VariableReport) -> io::Result<()> {
    let figures = |cost: &ReadCost| {
        let waste = format!("{}×", rounded(cost.waste));
        vec![rounded(cost.requests), ByteSize(cost.bytes).to_string(), waste, duration(cost.seconds)]
    };
    let mut rows = vec![["read", "shape", "requests", "decoded", "waste", "time"].map(String::from).to_vec()];
    for (at, cost) in variable.planned.reads.iter().enumerate() {
        let mut row = [vec![cost.read.name.clone(), shape(&cost.read.shape)], figures(cost)].concat();
        row.extend((cost.read.weight == 0.0).then(|| "not planned for".to_owned()));
        rows.push(row);
        if let Some(source) = &variable.source {
            rows.push([vec!["  in the source".to_owned(), String::new()], figures(&source.reads[at])].concat());
        }
    }
    if rows.len() > 1 {
        writeln!(out)?;
        table(out, &rows, 6)?;
    }
    Ok(())
}

/// Writes the layouts from best for series to best for maps.
pub fn frontier(out: &mut impl Write, name: &str, frontier: &Frontier) -> io::Result<()> {
    writeln!(out, "\n{name}: from best for series to best for maps")?;
    let marked =
        [("chosen", Some(&frontier.chosen)), ("zarrio", Some(&frontier.zarrio)), ("source", frontier.source.as_ref())];
    let marked = marked.into_iter().filter_map(|(mark, point)| Some((mark, point?)));
    let mut rows = vec![["--chunking", "size", "series", "map"].map(String::from).to_vec()];
    for (mark, point) in frontier.points.iter().map(|point| ("", point)).chain(marked) {
        let (series, map) = (duration(point.series_seconds), duration(point.map_seconds));
        rows.push(vec![point.chunking.clone(), ByteSize(point.chunk_bytes).to_string(), series, map, mark.into()]);
    }
    table(out, &rows, 4)
}
