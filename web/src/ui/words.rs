//! Numbers as people read them.

use zarrplan_core::size::ByteSize;

/// `1,234,567`
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// `1 file`, `2 files`
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `1.5 MiB`
pub fn bytes(number: u64) -> String {
    ByteSize(number).to_string()
}

/// `24 × 721 × 1440`
pub fn shape(lengths: &[u64]) -> String {
    if lengths.is_empty() { "scalar".to_owned() } else { joined(lengths, " × ") }
}

/// The numbers with `separator` between them.
pub fn joined(numbers: &[u64], separator: &str) -> String {
    numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(separator)
}

/// `time:24,lat:721`, as flags take it.
pub fn named(names: &[String], lengths: &[u64]) -> String {
    names.iter().zip(lengths).map(|(name, length)| format!("{name}:{length}")).collect::<Vec<_>>().join(",")
}

/// `1.5` or `1,200`: one decimal where it tells something.
pub fn amount(number: f64) -> String {
    if number >= 9.95 { count(number.round() as u64) } else { format!("{number:.1}").trim_end_matches(".0").to_owned() }
}
