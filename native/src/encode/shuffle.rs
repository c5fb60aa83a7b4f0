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

/// Spreads one plane of [`bytes`], whose length is a multiple of 8, into a row per bit.
pub(super) fn bits(plane: &[u8], to: &mut [u8]) {
    let row = plane.len() / 8;
    let mut done = 0;
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, which is all that the function needs.
        done = unsafe { bits_avx2(plane, to) };
    }
    for (group, bytes) in plane.as_chunks::<8>().0.iter().enumerate().skip(done) {
        for bit in 0..8 {
            // The product moves the lowest bit of each byte into the top byte.
            let spread = u64::from_le_bytes(*bytes) >> bit & 0x0101_0101_0101_0101;
            to[bit * row + group] = (spread.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        }
    }
}

/// Returns how many groups of 8 bytes it did.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn bits_avx2(plane: &[u8], to: &mut [u8]) -> usize {
    use std::arch::x86_64::{__m256i, _mm256_add_epi8, _mm256_movemask_epi8};
    let groups = plane.as_chunks::<32>().0;
    let mut rows = to.chunks_exact_mut((plane.len() / 8).max(1));
    let mut rows: [&mut [[u8; 4]]; 8] =
        std::array::from_fn(|_| &mut rows.next().unwrap_or_default().as_chunks_mut().0[..groups.len()]);
    for (at, group) in groups.iter().enumerate() {
        let mut bytes: __m256i = bytemuck::cast(*group);
        for row in rows.iter_mut().rev() {
            row[at] = _mm256_movemask_epi8(bytes).to_le_bytes();
            bytes = _mm256_add_epi8(bytes, bytes);
        }
    }
    4 * groups.len()
}
