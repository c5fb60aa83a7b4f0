//! Filters that only move bytes. The loops are shaped so that the compiler vectorises them.

use multiversion::multiversion;

/// Undoes HDF5's shuffle: `from` holds every element's first byte, then every second byte, and so on.
/// With `swap`, each element's bytes also come out reversed. Bytes past the last whole element stay in place.
pub(super) fn unshuffle(from: &[u8], size: usize, swap: bool, to: &mut [u8]) {
    let count = from.len() / size.max(1);
    let whole = count * size;
    let plane = |byte: usize| &from[count * if swap { size - 1 - byte } else { byte }..][..count];
    match size {
        _ if count == 0 => {}
        2 => weave2(std::array::from_fn(plane), to.as_chunks_mut().0),
        4 => weave4(std::array::from_fn(plane), to.as_chunks_mut().0),
        8 => weave8(std::array::from_fn(plane), to.as_chunks_mut().0),
        _ => (0..size).for_each(|byte| {
            to[byte..].iter_mut().step_by(size).zip(plane(byte)).for_each(|(to, from)| *to = *from);
        }),
    }
    to[whole..].copy_from_slice(&from[whole..]);
}

#[multiversion(targets("x86_64+avx2"))]
fn weave2(planes: [&[u8]; 2], to: &mut [[u8; 2]]) {
    for ((to, a), b) in to.iter_mut().zip(planes[0]).zip(planes[1]) {
        *to = [*a, *b];
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn weave4(planes: [&[u8]; 4], to: &mut [[u8; 4]]) {
    for ((((to, a), b), c), d) in to.iter_mut().zip(planes[0]).zip(planes[1]).zip(planes[2]).zip(planes[3]) {
        *to = [*a, *b, *c, *d];
    }
}

/// The compiler vectorises no more than four planes at once, so each half is woven in a buffer that stays in cache.
#[multiversion(targets("x86_64+avx2"))]
fn weave8(planes: [&[u8]; 8], to: &mut [[u8; 8]]) {
    const BLOCK: usize = 1024;
    let (mut low, mut high) = ([[0; 4]; BLOCK], [[0; 4]; BLOCK]);
    for (block, to) in to.chunks_mut(BLOCK).enumerate() {
        let from = |first: usize| std::array::from_fn(|plane| &planes[first + plane][block * BLOCK..]);
        weave4(from(0), &mut low);
        weave4(from(4), &mut high);
        for ((to, low), high) in to.iter_mut().zip(&low).zip(&high) {
            *to = (u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << 32).to_le_bytes();
        }
    }
}

/// Reverses the bytes of each element of `to`, taking them from `from` if there is one.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn swap(from: Option<&[u8]>, size: usize, to: &mut [u8]) {
    #[inline(always)]
    fn each<const N: usize>(from: Option<&[u8]>, to: &mut [u8], reverse: impl Fn([u8; N]) -> [u8; N]) {
        let to = to.as_chunks_mut().0.iter_mut();
        match from {
            Some(from) => to.zip(from.as_chunks().0).for_each(|(to, from)| *to = reverse(*from)),
            None => to.for_each(|element| *element = reverse(*element)),
        }
    }
    match size {
        2 => each(from, to, |bytes| u16::from_be_bytes(bytes).to_le_bytes()),
        4 => each(from, to, |bytes| u32::from_be_bytes(bytes).to_le_bytes()),
        8 => each(from, to, |bytes| u64::from_be_bytes(bytes).to_le_bytes()),
        _ => from.into_iter().for_each(|from| to.copy_from_slice(from)),
    }
}

/// Widens float16 elements to little-endian float32, which holds each exactly.
pub(super) fn widen_halves(from: &[u8], big_endian: bool, to: &mut [u8]) {
    for (to, &from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
        let half = if big_endian { half::f16::from_be_bytes(from) } else { half::f16::from_le_bytes(from) };
        *to = half.to_f32().to_le_bytes();
    }
}

/// Undoes a bit shuffle of one block: `from` holds a row per bit of an element, each with a bit per element.
/// The count of elements is a multiple of eight.
pub(super) fn unshuffle_bits(from: &[u8], size: usize, to: &mut [u8]) {
    let row = from.len() / size / 8;
    for (group, elements) in to.chunks_exact_mut(8 * size).enumerate() {
        for byte in 0..size {
            let mut bits = u64::from_le_bytes(std::array::from_fn(|bit| from[(8 * byte + bit) * row + group]));
            // An 8 by 8 bit matrix is transposed by swapping ever larger squares across its diagonal.
            for (shift, mask) in [(7, 0x00AA_00AA_00AA_00AA), (14, 0x0000_CCCC_0000_CCCC), (28, 0xF0F0_F0F0)] {
                let moved = (bits ^ (bits >> shift)) & mask;
                bits ^= moved ^ (moved << shift);
            }
            elements[byte..].iter_mut().step_by(size).zip(bits.to_le_bytes()).for_each(|(to, from)| *to = from);
        }
    }
}
