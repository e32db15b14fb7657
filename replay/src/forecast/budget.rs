//! The most round trip that a workload can afford.

/// How much longer the workload may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Budget {
    /// 0.2 is 20% more active time, or action time if it is interactive.
    Growth(f64),
    /// Seconds: for the whole of a job, or for what 95% of actions may gain.
    Time(f64),
}

/// The most round trip that a budget allows to be added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Allowance {
    /// It is exceeded even with none.
    Nothing,
    Millis(f64),
    /// It holds at this much, the most that was tried.
    AtLeast(f64),
}

impl Allowance {
    /// Where a figure passes `limit`. Each point is an added round trip in ms and the figure there.
    pub(super) fn along(points: &[(f64, f64)], limit: f64) -> Self {
        // Time grows ever faster with the round trip, so a line between two points errs on the safe side.
        match points.iter().position(|point| point.1 > limit) {
            None => Self::AtLeast(points.last().map_or(0.0, |point| point.0)),
            Some(0) => Self::Nothing,
            Some(at) => {
                let ((under_ms, under), (over_ms, over)) = (points[at - 1], points[at]);
                let part = (limit - under) / (over - under);
                Self::Millis(under_ms + part * (over_ms - under_ms))
            }
        }
    }
}
