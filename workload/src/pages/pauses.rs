//! How long the pauses between two statements are: a histogram of their logarithms, smoothed.

use std::sync::LazyLock;

use sqlhop_capture::record::Nanos;

/// The shortest pause that is told apart, in nanoseconds, and how many bands each doubling has.
const SHORTEST: f64 = 16e3;
const PER_DOUBLING: i32 = 4;
/// The last has all pauses of some seconds and more.
const BANDS: usize = 72;

/// How much of a pause counts towards a band that is so many away. A client's work varies by a
/// fifth at the least, and one pause in twenty is far off.
static SPREAD: LazyLock<[f32; BANDS]> = LazyLock::new(|| {
    let logistic = |off: f32, scale: f32| 0.25 / (off / scale / 2.0).cosh().powi(2) / scale;
    std::array::from_fn(|bands| {
        let off = bands as f32 / PER_DOUBLING as f32 * std::f32::consts::LN_2;
        0.95 * logistic(off, 0.15) + 0.05 * logistic(off, 1.15)
    })
});

/// By band.
#[derive(Clone)]
pub(super) struct Pauses([f32; BANDS]);

/// A pause, and its band.
#[derive(Clone, Copy)]
pub(super) struct Pause {
    /// One over its length.
    narrowness: f64,
    band: usize,
}

impl Pause {
    pub fn new(length: Nanos) -> Self {
        // The exponent of the fourth power is four times the logarithm, and much quicker to have.
        let power = (length as f64 * SHORTEST.recip()).max(1.0).powi(PER_DOUBLING);
        let band = ((power.to_bits() - 1f64.to_bits()) >> (f64::MANTISSA_DIGITS - 1)) as usize;
        Self { narrowness: 1.0 / length as f64, band: band.min(BANDS - 1) }
    }
}

impl Default for Pauses {
    fn default() -> Self {
        Self([0.0; BANDS])
    }
}

impl Pauses {
    pub fn add(&mut self, pause: Pause) {
        let (below, above) = self.0.split_at_mut(pause.band);
        for (band, share) in above.iter_mut().zip(&*SPREAD) {
            *band += share;
        }
        for (band, share) in below.iter_mut().rev().zip(&SPREAD[1..]) {
            *band += share;
        }
    }

    /// How many are that long, for each nanosecond, with `own` that are `pause` itself left out.
    pub fn density(&self, pause: Pause, own: f64) -> f64 {
        (f64::from(self.0[pause.band]) - own * f64::from(SPREAD[0])).max(0.0) * pause.narrowness
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_density_adds_up_to_the_number_of_pauses() {
        let mut pauses = Pauses::default();
        for length in [1_000_000, 1_000_000, 20_000_000] {
            pauses.add(Pause::new(length));
        }
        let up_to = |micros: u64| -> f64 {
            (16..micros).map(|at| pauses.density(Pause::new(at * 1000), 0.0) * 1e3).sum()
        };
        assert!((up_to(5_000) - 2.0).abs() < 0.05 && (up_to(500_000) - 3.0).abs() < 0.05);
    }
}
