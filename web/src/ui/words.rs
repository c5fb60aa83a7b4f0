//! Numbers as people read them.

use zarrplan_core::size::ByteSize;
pub use zarrplan_core::size::{grouped, rounded};

/// `1 file`, `2 files`
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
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
