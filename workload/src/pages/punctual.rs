//! Finds the statements that a clock starts.
//!
//! Under a steady load, each page starts about as long after the end of the last, which is beyond
//! chance too. But it keeps better time with the load's clock than with that end.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::f64::consts::SQRT_2;

use foldhash::HashSet;
use sqlhop_capture::record::Nanos;

use super::client::FINEST;
use super::node::Link;
use super::sample::Sample;
use super::traffic::Traffic;
use crate::chance::quantile;
use crate::clock::{self, LONG_RUN, SHORT_RUN};

/// A clock is followed only if the [`Runs::error`] is under this share of its period. Chance gives
/// twice as much.
const PUNCTUAL: f64 = 0.125 / SQRT_2;

/// A clock's start varies about a link's end by at least √2 times as much as about its tick, and a
/// step that waited for that end varies less about it. This lies midway, as a ratio.
const BETTER: f64 = 1.19;

/// The statements that a clock starts, by [`super::turn::Turn::opens_as`].
pub(super) struct Punctual {
    statements: HashSet<u32>,
    /// The events after which one of them comes inside a page, and waits for no clock.
    except_after: HashSet<(u64, u32)>,
}

/// The runs of one statement: all, or those after one event.
#[derive(Default)]
struct Runs {
    /// By stretch, when they started.
    starts: BTreeMap<usize, Vec<f64>>,
    /// Since the end that each is linked to, or infinite.
    pauses: Vec<f64>,
}

impl Punctual {
    /// The sample has its first links. Of a fan, only the branch that sets out first is looked at.
    pub fn find(sample: &Sample) -> Option<Self> {
        let mut all: BTreeMap<u32, Runs> = BTreeMap::new();
        let mut linked: BTreeMap<(u64, u32), Runs> = BTreeMap::new();
        for (stretch, traffic) in sample.stretches.iter().enumerate() {
            for (at, (turn, &link)) in traffic.turns.iter().zip(&traffic.links).enumerate() {
                let runs = all.entry(turn.opens_as).or_default();
                match link {
                    None => runs.add(stretch, turn.start, f64::MAX),
                    Some(link @ Link::After(_)) => {
                        let pause = traffic.pause(link, at) as f64;
                        runs.add(stretch, turn.start, pause);
                        let pair = (traffic.event(link), turn.opens_as);
                        linked.entry(pair).or_default().add(stretch, turn.start, pause);
                    }
                    Some(Link::Beside(_)) => {}
                }
            }
        }
        let blur = sample.blur as f64;
        // A rare page is seldom on two ticks in a row, so all are held to the commonest one's clock.
        let mut commonest: Vec<&Runs> = all.values().collect();
        commonest.sort_by_key(|runs| Reverse(runs.pauses.len()));
        let clock = |runs: &Runs| clock::periods(runs.gaps()).find(|&it| runs.follow(it, blur));
        let period = commonest.into_iter().find_map(clock)?;
        all.retain(|_, runs| runs.follow(period, blur));
        // A page may run its first statement again, as a driver does at each checkout.
        linked.retain(|(_, statement), runs| {
            let keep_to_their_links = |error: f64| error > runs.spread() + blur;
            all.contains_key(statement)
                && runs.error(period, SHORT_RUN).is_some_and(keep_to_their_links)
        });
        Some(Self {
            statements: all.into_keys().collect(),
            except_after: linked.into_keys().collect(),
        })
    }

    pub fn mark(&self, traffic: &mut Traffic) {
        for at in 0..traffic.turns.len() {
            let turn = &traffic.turns[at];
            let is_exception = |before: u32| {
                self.except_after.contains(&(traffic.event(Link::After(before)), turn.opens_as))
            };
            let mut before = turn.own.into_iter().chain(traffic.ended_before(at).last().copied());
            traffic.turns[at].by_the_clock = self.statements.contains(&turn.opens_as)
                && !(turn.bound || turn.held || before.any(is_exception));
        }
    }
}

impl Runs {
    fn add(&mut self, stretch: usize, start: Nanos, pause: f64) {
        self.starts.entry(stretch).or_default().push(start as f64);
        self.pauses.push(pause);
    }

    fn gaps(&self) -> Vec<f64> {
        self.starts.values().flat_map(|starts| clock::gaps(starts)).collect()
    }

    /// Whether they keep better time with a clock of that period than with their links.
    fn follow(&self, period: f64, blur: f64) -> bool {
        let allowed = (PUNCTUAL * period).min(self.spread() / BETTER);
        [(SHORT_RUN, blur), (LONG_RUN, FINEST as f64)]
            .into_iter()
            .any(|(run, doubt)| self.error(period, run).is_some_and(|it| it + doubt < allowed))
    }

    /// How far they usually are from their ticks, judged over a `run` of those. `None` if they are too
    /// few to tell.
    fn error(&self, period: f64, run: usize) -> Option<f64> {
        let usual_gap = quantile(&mut self.gaps(), 0.5);
        let back = (run as f64 * period / usual_gap).ceil().clamp(1.0, run as f64) as usize;
        let mut errors = Vec::new();
        for starts in self.starts.values() {
            let late = clock::lateness(starts, period, |gap| (gap / period).round());
            errors.extend(late.windows(back + 1).map(|run| (run[back] - run[0]).abs() / SQRT_2));
        }
        (errors.len() >= 2 * run).then(|| quantile(&mut errors, 0.5))
    }

    /// How far their pauses usually are from the median one.
    fn spread(&self) -> f64 {
        let usual = quantile(&mut self.pauses.clone(), 0.5);
        let off = |&pause: &f64| if pause == f64::MAX { pause } else { (pause - usual).abs() };
        quantile(&mut self.pauses.iter().map(off).collect::<Vec<_>>(), 0.5)
    }
}
