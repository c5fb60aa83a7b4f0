//! What the statistics of some values follow from, in a form that can be merged.
//!
//! Squares are summed about the mean of each short block, and blocks are merged by the formula of Chan, Golub and
//! LeVeque, so a small spread about a large mean loses no digits. Every sum has a fixed order, whatever the processor.

use multiversion::multiversion;

/// Values summed at once: they stay in the first-level cache for their second visit.
const BLOCK: usize = 2048;
/// Independent sums, which the compiler makes one vector.
const LANES: usize = 8;

/// The count, sum, spread and extremes of float32 values. NaN is left out of all but `seen`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moments {
    /// How many values there are.
    pub seen: u64,
    /// How many of them are numbers.
    pub count: u64,
    sum: f64,
    /// The sum of the squared distances from the mean.
    squares: f64,
    min: f32,
    max: f32,
}

impl Default for Moments {
    fn default() -> Self {
        Self { seen: 0, count: 0, sum: 0.0, squares: 0.0, min: f32::INFINITY, max: f32::NEG_INFINITY }
    }
}

impl Moments {
    /// The size of [`Self::to_bytes`].
    pub const BYTES: usize = 40;

    /// Those of little-endian float32 elements.
    pub fn of(elements: &[u8]) -> Self {
        elements.as_chunks().0.chunks(BLOCK).map(of_block).fold(Self::default(), Self::and)
    }

    /// Those of these values and the `other` ones together.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        let (count, apart) = (self.count.saturating_add(other.count), other.mean() - self.mean());
        let weight = self.count as f64 * other.count as f64 / count as f64;
        Self {
            seen: self.seen.saturating_add(other.seen),
            count,
            sum: self.sum + other.sum,
            squares: self.squares + other.squares + if weight > 0.0 { apart * apart * weight } else { 0.0 },
            min: if other.min < self.min { other.min } else { self.min },
            max: if other.max > self.max { other.max } else { self.max },
        }
    }

    /// The same, with NaN for as many more values as make `seen`.
    #[must_use]
    pub fn padded(self, seen: u64) -> Self {
        Self { seen, ..self }
    }

    /// NaN if there is no number.
    pub fn mean(&self) -> f64 {
        self.sum / self.count as f64
    }

    /// The standard deviation of the population, as numpy's.
    pub fn std(&self) -> f64 {
        (self.squares / self.count as f64).sqrt()
    }

    /// The least and the greatest number.
    pub fn extremes(&self) -> [f64; 2] {
        if self.count == 0 { [f64::NAN; 2] } else { [self.min.into(), self.max.into()] }
    }

    /// Five little-endian words.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let extremes = u64::from(self.min.to_bits()) | u64::from(self.max.to_bits()) << 32;
        bytemuck::cast([self.seen, self.count, self.sum.to_bits(), self.squares.to_bits(), extremes].map(u64::to_le))
    }

    /// The inverse of [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        let [seen, count, sum, squares, extremes] = bytemuck::pod_read_unaligned::<[u64; 5]>(bytes).map(u64::from_le);
        let (min, max) = (f32::from_bits(extremes as u32), f32::from_bits((extremes >> 32) as u32));
        Self { seen, count, sum: f64::from_bits(sum), squares: f64::from_bits(squares), min, max }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn of_block(block: &[[u8; 4]]) -> Moments {
    let (rows, rest) = block.as_chunks::<LANES>();
    let mut last = [[f32::NAN.to_le_bytes(); LANES]];
    last[0][..rest.len()].copy_from_slice(rest);
    let (mut counts, mut sums, mut squares) = ([0u32; LANES], [0.0f64; LANES], [0.0f64; LANES]);
    let (mut mins, mut maxes) = ([f32::INFINITY; LANES], [f32::NEG_INFINITY; LANES]);
    for rows in [rows, &last] {
        for row in rows {
            for lane in 0..LANES {
                let value = f32::from_le_bytes(row[lane]);
                counts[lane] += u32::from(!value.is_nan());
                sums[lane] += f64::from(if value.is_nan() { 0.0 } else { value });
                mins[lane] = if value < mins[lane] { value } else { mins[lane] };
                maxes[lane] = if value > maxes[lane] { value } else { maxes[lane] };
            }
        }
    }
    let (count, sum) = (counts.iter().sum::<u32>(), sums.iter().sum::<f64>());
    let mean = sum / f64::from(count);
    for rows in [rows, &last] {
        for row in rows {
            for lane in 0..LANES {
                let value = f64::from(f32::from_le_bytes(row[lane]));
                let apart = if value.is_nan() { 0.0 } else { value - mean };
                squares[lane] += apart * apart;
            }
        }
    }
    let min = mins.into_iter().fold(f32::INFINITY, |min, it| if it < min { it } else { min });
    let max = maxes.into_iter().fold(f32::NEG_INFINITY, |max, it| if it > max { it } else { max });
    Moments { seen: block.len() as u64, count: count.into(), sum, squares: squares.iter().sum(), min, max }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_split_of_a_small_spread_about_a_large_mean_agrees_with_exact_arithmetic() {
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..40 {
            // Whole numbers below 2^24 are exact in float32, and their sums in i128.
            let numbers: Vec<Option<i128>> = (0..random.usize(50..9000))
                .map(|_| (random.u8(..) > 40).then(|| 16_000_000 + random.i128(0..4)))
                .collect();
            let bytes: Vec<u8> =
                numbers.iter().flat_map(|it| it.map_or(f32::NAN, |it| it as f32).to_le_bytes()).collect();
            let parts =
                bytes.chunks(4 * random.usize(1..5000)).map(|it| Moments::from_bytes(&Moments::of(it).to_bytes()));
            let found = parts.fold(Moments::default(), Moments::and);

            let present = || numbers.iter().flatten();
            let (count, sum) = (present().count() as i128, present().sum::<i128>());
            let std = ((count * present().map(|it| it * it).sum::<i128>() - sum * sum) as f64).sqrt() / count as f64;
            assert_eq!((found.seen, found.count), (numbers.len() as u64, count as u64));
            assert_eq!(found.mean(), sum as f64 / count as f64);
            assert!((found.std() / std - 1.0).abs() < 1e-8, "{} is not {std}", found.std());
            assert_eq!(found.extremes(), [present().min(), present().max()].map(|it| *it.unwrap() as f64));
        }
    }
}
