//! Linear axes, with ticks at round numbers.

use super::percent;

const MOST_STEPS: f64 = 5.0;

pub struct Axis {
    start: f64,
    end: f64,
    step: f64,
    /// How many of the axis's values make one of the labels' unit, and its name.
    unit: (f64, &'static str),
}

pub struct Tick {
    pub at: String,
    pub label: String,
    /// It is left out where the page is narrow.
    pub minor: bool,
}

impl Axis {
    /// `start` is 0 or below.
    pub fn between(start: f64, end: f64, unit: (f64, &'static str)) -> Self {
        let end = if end.is_finite() && end > 0.0 { end } else { unit.0 };
        let least = (end - start) / unit.0 / MOST_STEPS;
        let decade = 10f64.powf(least.log10().floor());
        let step =
            [1.0, 2.0, 5.0].map(|m| m * decade).into_iter().find(|step| *step >= least * 0.999);
        Self { start, end, step: step.unwrap_or(10.0 * decade) * unit.0, unit }
    }

    pub fn seconds(end: f64) -> Self {
        let units = [(7200.0, (3600.0, " h")), (120.0, (60.0, " min")), (1.0, (1.0, " s"))];
        Self::between(
            0.0,
            end,
            units.into_iter().find(|unit| end >= unit.0).map_or((1e-3, " ms"), |unit| unit.1),
        )
    }

    pub fn count(end: f64) -> Self {
        let units = [(5e6, (1e6, "M")), (1e4, (1e3, "k"))];
        let unit = units.into_iter().find(|unit| end >= unit.0).map_or((1.0, ""), |unit| unit.1);
        Self::between(0.0, end.max(MOST_STEPS), unit)
    }

    /// Lengthened to end on a tick.
    pub fn rounded_up(self) -> Self {
        Self { end: (self.end / self.step - 1e-9).ceil() * self.step, ..self }
    }

    /// How far along `value` lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        ((value - self.start) / (self.end - self.start)).clamp(0.0, 1.0)
    }

    /// For a horizontal axis.
    pub fn across(&self) -> Vec<Tick> {
        self.ticks(|share| share)
    }

    /// For a vertical one, on which SVG counts from the top.
    pub fn upward(&self) -> Vec<Tick> {
        self.ticks(|share| 1.0 - share)
    }

    fn ticks(&self, place: fn(f64) -> f64) -> Vec<Tick> {
        let step = self.step / self.unit.0;
        let decimals = (-step.log10() - 1e-9).ceil().max(0.0) as usize;
        let tick = |i: i32| Tick {
            at: percent(place(self.share(f64::from(i) * self.step))),
            label: match i {
                0 => "0".into(),
                _ => format!("{:.decimals$}{}", f64::from(i) * step, self.unit.1),
            },
            minor: i % 2 != 0,
        };
        ((self.start / self.step) as i32..=(self.end / self.step + 1e-9) as i32).map(tick).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> String {
        axis.across().into_iter().map(|tick| tick.label).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn ticks_are_round_in_the_unit_that_is_shown() {
        assert_eq!(
            labels(Axis::seconds(162_000.0).rounded_up()),
            "0, 10 h, 20 h, 30 h, 40 h, 50 h"
        );
        assert_eq!(labels(Axis::seconds(1.7)), "0, 0.5 s, 1.0 s, 1.5 s");
        assert_eq!(labels(Axis::seconds(0.3)), "0, 100 ms, 200 ms, 300 ms");
        assert_eq!(labels(Axis::between(-3.0, 5.0, (1.0, " ms"))), "-2 ms, 0, 2 ms, 4 ms");
        assert_eq!(labels(Axis::count(1.0).rounded_up()), "0, 1, 2, 3, 4, 5");
        assert_eq!(labels(Axis::count(25_000.0)), "0, 5k, 10k, 15k, 20k, 25k");
    }

    #[test]
    fn an_empty_axis_still_has_a_length() {
        assert_eq!(Axis::seconds(0.0).share(0.0), 0.0);
    }
}
