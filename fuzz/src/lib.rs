//! What the targets share. The code that drives each parser is with core's tests, which run the finds through it again.

#[path = "../../core/tests/fuzzed/drive/mod.rs"]
mod drive;

pub use drive::*;
use hdf5_reader::checksum::jenkins_lookup3;

/// How the structures start that end in a checksum.
const SIGNATURES: [&[u8; 4]; 14] = [
    b"\x89HDF", b"OHDR", b"OCHK", b"FRHP", b"FHIB", b"BTHD", b"BTLF", b"BTIN", b"FAHD", b"FADB", b"EAHD", b"EAIB",
    b"EASB", b"EADB",
];
/// The longest such structure that is looked for.
const LONGEST: usize = 800;
/// Bytes that one mutation may change.
const WINDOW: usize = 12;

/// Changes a few bytes of an HDF5 file where they stand, since its addresses are absolute, and mends the checksum
/// over them as an attacker would.
pub fn mutate_hdf5(data: &mut [u8], size: usize, seed: u32) -> usize {
    if size < 4 * WINDOW {
        return libfuzzer_sys::fuzzer_mutate(data, size, data.len());
    }
    let data = &mut data[..size];
    // Most of a small file is unused, and is all zeros or all ones.
    let is_used = |at: &usize| data[*at..][..4].iter().any(|byte| !matches!(byte, 0 | 255));
    let places = (0..8u32).map(|tried| jenkins_lookup3(&(seed ^ tried << 28).to_le_bytes()) as usize % (size - WINDOW));
    let at = places.clone().find(is_used).unwrap_or(seed as usize % (size - WINDOW));

    let start =
        (at.saturating_sub(LONGEST)..=at).rev().find(|&it| SIGNATURES.iter().any(|s| data[it..].starts_with(*s)));
    let is_sum = |start: usize, end: usize| {
        data[end..][..4].iter().filter(|byte| matches!(byte, 0 | 255)).count() < 2
            && jenkins_lookup3(&data[start..end]).to_le_bytes() == data[end..][..4]
    };
    let summed =
        start.and_then(|start| Some(start..(at..(start + LONGEST).min(size - 3)).find(|&it| is_sum(start, it))?));
    let len = 1 + (seed >> 8) as usize % WINDOW;
    libfuzzer_sys::fuzzer_mutate(&mut data[at..at + len], len, len);
    if let Some(summed) = summed {
        let sum = jenkins_lookup3(&data[summed.clone()]).to_le_bytes();
        data[summed.end..][..4].copy_from_slice(&sum);
    }
    size
}
