//! Regroups a block's elements by byte or by bit, as blosc's format has them.

use multiversion::multiversion;

/// Writes every element's first byte, then every second byte, and so on. Bytes past the last element stay in place.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn bytes(from: &[u8], size: usize, to: &mut [u8]) {
    #[inline(always)]
    fn planes<const N: usize>(from: &[u8], to: &mut [u8]) {
        let elements = from.as_chunks::<N>().0;
        let mut planes = to.chunks_exact_mut(elements.len());
        let mut planes: [&mut [u8]; N] =
            std::array::from_fn(|_| &mut planes.next().unwrap_or_default()[..elements.len()]);
        for (at, element) in elements.iter().enumerate() {
            planes.iter_mut().zip(element).for_each(|(plane, byte)| plane[at] = *byte);
        }
    }
    let whole = from.len() / size * size;
    match size {
        _ if whole == 0 => {}
        2 => planes::<2>(from, to),
        4 => planes::<4>(from, to),
        8 => planes::<8>(from, to),
        _ => to.copy_from_slice(from),
    }
    to[whole..].copy_from_slice(&from[whole..]);
}

/// Elements whose bits fill one cache line of each row.
const TILE: usize = 512;

/// Writes a row for each bit of an element, holding that bit of every element. Their count is a multiple of 8.
pub(super) fn bits(from: &[u8], size: usize, to: &mut [u8]) {
    let (row, mut planes) = (from.len() / size / 8, [0; 8 * TILE]);
    for (at, tile) in from.chunks(size * TILE).enumerate() {
        let planes = &mut planes[..tile.len()];
        bytes(tile, size, planes);
        for (plane, rows) in planes.chunks(tile.len() / size).zip(to.chunks_mut(8 * row)) {
            spread(plane, &mut rows[at * TILE / 8..], row);
        }
    }
}

/// Writes the bits of each place in a byte to 8 rows that are `row` bytes apart.
fn spread(plane: &[u8], to: &mut [u8], row: usize) {
    #[cfg(target_arch = "x86_64")]
    if let Some(plane) = plane.as_array().filter(|_| is_x86_feature_detected!("avx2")) {
        // SAFETY: the processor has AVX2, which is all that the function needs.
        return unsafe { spread_avx2(plane, to, row) };
    }
    for (group, bytes) in plane.as_chunks::<8>().0.iter().enumerate() {
        for bit in 0..8 {
            // The product moves the lowest bit of each byte into the top byte.
            let lowest = u64::from_le_bytes(*bytes) >> bit & 0x0101_0101_0101_0101;
            to[bit * row + group] = (lowest.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn spread_avx2(plane: &[u8; TILE], to: &mut [u8], row: usize) {
    use std::arch::x86_64::{__m256i, _mm256_add_epi8, _mm256_movemask_epi8};
    let mut groups: [__m256i; TILE / 32] = bytemuck::cast(*plane);
    for bit in (0..8).rev() {
        for (slot, group) in to[bit * row..][..TILE / 8].as_chunks_mut().0.iter_mut().zip(&mut groups) {
            *slot = _mm256_movemask_epi8(*group).to_le_bytes();
            *group = _mm256_add_epi8(*group, *group);
        }
    }
}
