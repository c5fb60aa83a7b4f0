//! An inspection as text for a terminal. Its length follows the variables and findings, not the count of files.

use std::collections::HashMap;
use std::io::{self, Write};

use serde_json::{Map, Value};
use zarrplan_core::dataset::split_path;
use zarrplan_core::inspect::{Finding, Inspection, Severity, Summary, Variant};
use zarrplan_core::size::{ByteSize, grouped};

use super::inspect_manifest::write_references;
use super::plan_text::{counted, shape, table};

/// Findings of one kind past this many are counted, not listed.
const FINDINGS_SHOWN: usize = 10;
const VARIANTS_SHOWN: usize = 5;
/// Letters of a description or a case.
const TEXT_SHOWN: usize = 72;

pub fn write(out: &mut impl Write, inspection: &Inspection, attributes: bool) -> io::Result<()> {
    let mut members: HashMap<&str, Vec<(&str, &Summary)>> = HashMap::new();
    for (path, summary) in &inspection.variables {
        let (group, name) = split_path(path);
        members.entry(group).or_default().push((name, summary));
    }
    if inspection.inputs > 0 {
        writeln!(out, "{}", headline(inspection))?;
    }
    for (path, attrs) in &inspection.groups {
        let members = members.get(path.as_str()).map_or(&[][..], Vec::as_slice);
        writeln!(out, "\n{}", printable(format!("/{path}  {}", dimensions(members)).trim_end()))?;
        if !members.is_empty() {
            let heading = ["variable", "size", "ratio", "type", "dimensions", "chunks", "filters", ""];
            let rows = members.iter().map(|(name, summary)| row(name, summary));
            table(out, &std::iter::once(heading.map(str::to_owned).to_vec()).chain(rows).collect::<Vec<_>>(), 3)?;
        }
        if attributes {
            members.iter().try_for_each(|(name, summary)| write_attributes(out, name, &summary.attributes))?;
            write_attributes(out, "", attrs)?;
        }
    }
    inspection.manifest.iter().try_for_each(|references| write_references(out, references))?;
    write_findings(out, inspection)
}

fn headline(inspection: &Inspection) -> String {
    let sum = |of: fn(&Summary) -> u64| ByteSize(inspection.variables.values().map(of).fold(0, u64::saturating_add));
    let joined = match &inspection.joined[..] {
        [] => String::new(),
        dims => format!(", joined along {}", printable(&dims.join(" and "))),
    };
    format!(
        "{} ({}){joined}: {}, {} decoded, {} stored",
        counted(inspection.inputs as u64, "input"),
        inspection.formats.join(", "),
        counted(inspection.variables.len() as u64, "variable"),
        sum(|it| it.bytes),
        sum(|it| it.stored_bytes.unwrap_or(it.bytes)),
    )
}

/// `time: 24, lat: 721`.
fn dimensions(members: &[(&str, &Summary)]) -> String {
    let mut seen = std::collections::HashSet::new();
    let all = members.iter().flat_map(|(_, summary)| summary.dims.iter().zip(&summary.shape));
    all.filter(|dim| seen.insert(*dim)).map(|(name, len)| format!("{name}: {len}")).collect::<Vec<_>>().join(", ")
}

fn row(name: &str, summary: &Summary) -> Vec<String> {
    let mut chunks = summary.chunks.as_deref().filter(|it| !it.is_empty()).map_or("-".to_owned(), shape);
    if let Some(shards) = &summary.shards {
        chunks += &format!(" in {}", shape(shards));
    }
    if summary.chunks_written < summary.chunks_total {
        chunks += &format!(" ({} of {} written)", grouped(summary.chunks_written), grouped(summary.chunks_total));
    }
    let text = |key: &str| summary.attributes.get(key).and_then(Value::as_str).filter(|text| !text.is_empty());
    let units = text("units").filter(|units| !units.contains(" since ")).map(|units| format!("[{units}]"));
    let about = match &summary.range {
        Some([first, last]) if first == last => Some(first.clone()),
        Some([first, last]) => Some(format!("{first} to {last}")),
        None => text("long_name").or(text("standard_name")).map(str::to_owned),
    };
    let or_dash = |text: String| if text.is_empty() { "-".to_owned() } else { text };
    let cells = [
        name.to_owned(),
        summary.dtype.map_or("-".to_owned(), |_| ByteSize(summary.bytes).to_string()),
        summary.ratio.filter(|_| !summary.filters.is_empty()).map_or("-".to_owned(), |ratio| format!("{ratio:.2}")),
        summary.dtype.map_or("unsupported", |dtype| dtype.name()).to_owned(),
        or_dash(summary.dims.join(", ")),
        chunks,
        or_dash(summary.filters.join(" ")),
        brief(&about.into_iter().chain(units).collect::<Vec<_>>().join(" ")),
    ];
    cells.iter().map(|cell| printable(cell)).collect()
}

fn write_attributes(out: &mut impl Write, owner: &str, attrs: &Map<String, Value>) -> io::Result<()> {
    if !attrs.is_empty() {
        writeln!(out)?;
    }
    attrs.iter().try_for_each(|(name, value)| writeln!(out, "  {}", printable(&format!("{owner}:{name} = {value}"))))
}

fn write_findings(out: &mut impl Write, inspection: &Inspection) -> io::Result<()> {
    writeln!(out)?;
    if inspection.findings.is_empty() {
        return writeln!(
            out,
            "{}",
            if inspection.inputs > 1 && inspection.manifest.is_none() {
                "The inputs agree."
            } else {
                "Nothing to report."
            }
        );
    }
    let mut shown: Vec<_> = Vec::new();
    for Finding { kind, severity, message, variants, .. } in &inspection.findings {
        if shown.iter().filter(|it| **it == kind).count() == FINDINGS_SHOWN {
            continue;
        }
        shown.push(kind);
        let label = match severity {
            Severity::Fault => "fault",
            Severity::Warning => "warning",
            Severity::Note => "note",
        };
        writeln!(out, "{label}: {}", printable(message))?;
        let mut rows: Vec<Vec<String>> = variants.iter().take(VARIANTS_SHOWN).map(variant_row).collect();
        if variants.len() > VARIANTS_SHOWN {
            rows.push(vec![format!("and {} more", grouped((variants.len() - VARIANTS_SHOWN) as u64))]);
        }
        table(out, &rows, 0)?;
    }
    match inspection.findings.len() - shown.len() {
        0 => Ok(()),
        more => writeln!(out, "and {} more of the same kinds; --json lists them all", grouped(more as u64)),
    }
}

fn variant_row(Variant { value, inputs }: &Variant) -> Vec<String> {
    let inputs = match &inputs[..] {
        [] | [_] | [_, _] => inputs.join(", "),
        [first, rest @ ..] => format!("{first} and {} more", grouped(rest.len() as u64)),
    };
    vec![printable(&brief(value)), printable(&inputs)]
}

fn brief(text: &str) -> String {
    text.char_indices().nth(TEXT_SHOWN).map_or(text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Text from a file, with what would steer a terminal written out.
pub fn printable(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.to_string() }).collect()
}
