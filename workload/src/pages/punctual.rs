//! Finds the statements that a clock starts.
//!
//! Under a steady load, each page starts about as long after the end of the last, which is beyond
//! chance too. But it keeps better time with the load's clock than with that end.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::f64::consts::SQRT_2;

use foldhash::HashSet;

use super::client::FINEST;
use super::node::Link;
use super::traffic::Sample;
use crate::chance::quantile;

/// A clock is followed only if it has most starts within this share of its period. Chance has them
/// within a quarter.
const PUNCTUAL: f64 = 0.125;
/// A start is compared with one about so many ticks before it. A thread's delays add up over those,
/// and a clock's do not. Only over the larger number do they add up to more than a trace's tick.
const SHORT_RUN: usize = 8;
pub(crate) const LONG_RUN: usize = 64;
/// Where a gap of one period lies among a statement's gaps: at the short end if other pages take
/// some of the ticks, and in the middle if a tick brings several pages.
const ONE_TICK: [f64; 2] = [0.05, 0.5];

/// The runs of one statement.
#[derive(Default)]
struct Runs {
    /// By stretch, when they started.
    starts: BTreeMap<usize, Vec<f64>>,
    /// Since the end that each is linked to, or infinite. Those beside another start have none.
    pauses: Vec<f64>,
}

/// By [`super::traffic::Turn::opens_as`]. The sample has its first links.
pub(super) fn statements(sample: &Sample) -> HashSet<u32> {
    let mut all: BTreeMap<u32, Runs> = BTreeMap::new();
    for (stretch, traffic) in sample.stretches.iter().enumerate() {
        for (at, (turn, link)) in traffic.turns.iter().zip(&traffic.links).enumerate() {
            let runs = all.entry(turn.opens_as).or_default();
            runs.starts.entry(stretch).or_default().push(turn.start as f64);
            if !matches!(link, Some(Link::Beside(_))) {
                runs.pauses.push(link.map_or(f64::MAX, |link| traffic.pause(link, at) as f64));
            }
        }
    }
    let blur = sample.blur as f64;
    // A rare page is seldom on two ticks in a row, so all are held to the commonest one's clock.
    let mut commonest: Vec<&Runs> = all.values().collect();
    commonest.sort_by_key(|runs| Reverse(runs.pauses.len()));
    let clock = |runs: &Runs| {
        ONE_TICK.into_iter().filter_map(|it| runs.period(it)).find(|&it| runs.follow(it, blur))
    };
    let Some(period) = commonest.into_iter().find_map(clock) else { return HashSet::default() };
    all.into_iter().filter(|(_, runs)| runs.follow(period, blur)).map(|it| it.0).collect()
}

impl Runs {
    fn gaps(&self) -> impl Iterator<Item = f64> {
        self.starts.values().flat_map(|starts| starts.windows(2).map(|pair| pair[1] - pair[0]))
    }

    /// The gap that `share` of them are below is taken for one period. That guess counts the ticks
    /// in longer gaps, and those give the period more closely.
    fn period(&self, share: f64) -> Option<f64> {
        let mut period = quantile(&mut self.gaps().collect::<Vec<_>>(), share);
        for longest in [1.5, SHORT_RUN as f64, f64::INFINITY] {
            let gaps = || self.gaps().filter(|gap| gap / period < longest);
            period = gaps().sum::<f64>() / gaps().map(|gap| (gap / period).round()).sum::<f64>();
        }
        period.is_normal().then_some(period)
    }

    /// Whether they keep better time with a clock of that period than with their links.
    fn follow(&self, period: f64, blur: f64) -> bool {
        let lateness: Vec<Vec<f64>> = self.starts.values().map(|it| lateness(it, period)).collect();
        let usual_gap = quantile(&mut self.gaps().collect::<Vec<_>>(), 0.5);
        let allowed = (PUNCTUAL * period).min(self.spread());
        [(SHORT_RUN, blur), (LONG_RUN, FINEST as f64)].into_iter().any(|(run, doubt)| {
            let back = (run as f64 * period / usual_gap).ceil().clamp(1.0, run as f64) as usize;
            let runs = lateness.iter().flat_map(|late| late.windows(back + 1));
            let mut errors: Vec<f64> =
                runs.map(|run| (run[back] - run[0]).abs() / SQRT_2).collect();
            errors.len() >= 2 * run && quantile(&mut errors, 0.5) + doubt < allowed
        })
    }

    /// How far their pauses usually are from the median one.
    fn spread(&self) -> f64 {
        let usual = quantile(&mut self.pauses.clone(), 0.5);
        let off = |&pause: &f64| if pause == f64::MAX { pause } else { (pause - usual).abs() };
        quantile(&mut self.pauses.iter().map(off).collect::<Vec<_>>(), 0.5)
    }
}

/// How much later after its tick each start is than the first.
fn lateness(starts: &[f64], period: f64) -> Vec<f64> {
    let mut late = vec![0.0];
    for (at, pair) in starts.windows(2).enumerate() {
        let gap = pair[1] - pair[0];
        late.push(late[at] + gap - (gap / period).round() * period);
    }
    late
}
