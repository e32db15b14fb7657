//! Finds the statements that a page sends side by side. Together they are a fan, and each is a branch.
//!
//! A fan's branches set out in any order, so a recording seldom shows every pair of them. All are
//! therefore known by one name as they start, and their habits are learnt together.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use sqlhop_capture::record::Nanos;

use super::node::Link;
use super::sample::Sample;
use super::traffic::{BRANCHES, REACH, Traffic};
use super::turn::Turn;
use crate::chance::{CONVINCING, SEVERAL, beyond_chance, excess, spread};

/// One figure is clearly above another if it is this many times as large.
const CLEARLY: f64 = 2.0;

/// By the [`Turn::symbol`] of a branch, the lowest of its fan.
pub(super) struct Fans(HashMap<u32, u32>);

/// Two symbols, the lower first.
type Pair = [u32; 2];

/// Two turns of a stretch, of which the second starts while the first is under way.
struct Meeting<'a> {
    lag: Nanos,
    stretch: usize,
    turns: [&'a Turn; 2],
}

impl Fans {
    /// The sample has its first links.
    pub fn find(sample: &Sample) -> Self {
        let pairs = [as_a_rule(sample), hidden_by_a_tick(sample)].concat();
        let mut fans: HashMap<u32, u32> = HashMap::default();
        for (pair, _) in &pairs {
            let [a, b] = pair.map(|symbol| *fans.entry(symbol).or_insert(symbol));
            if a != b {
                fans.values_mut().filter(|fan| **fan == a.max(b)).for_each(|fan| *fan = a.min(b));
            }
        }
        let mut reaches: HashMap<u32, Nanos> = HashMap::default();
        for ([symbol, _], lag) in pairs {
            let reach = reaches.entry(fans[&symbol]).or_default();
            *reach = lag.max(*reach);
        }
        reaches.retain(|fan, reach| keep_together(sample, |it| fans.get(&it) == Some(fan), *reach));
        fans.retain(|_, fan| reaches.contains_key(fan));
        Self(fans)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mark(&self, traffic: &mut Traffic) {
        traffic.knows_fans = true;
        for turn in &mut traffic.turns {
            if let Some(&fan) = self.0.get(&turn.symbol()) {
                turn.join(fan);
            }
        }
    }
}

fn pair([a, b]: [&Turn; 2]) -> Pair {
    [a.symbol().min(b.symbol()), a.symbol().max(b.symbol())]
}

/// The statements that start together beyond chance, each in most of its runs, and the longest that
/// one lags the other. Strangers start together only now and then.
fn as_a_rule(sample: &Sample) -> Vec<(Pair, Nanos)> {
    let mut runs: HashMap<u32, usize> = HashMap::default();
    for turn in sample.stretches.iter().flat_map(|traffic| &traffic.turns) {
        *runs.entry(turn.symbol()).or_default() += 1;
    }
    let meetings = meetings(sample);
    let rate = sample.crowding() / sample.span;
    // By symbol, the runs that start beside another.
    let mut together: HashMap<u32, HashSet<(usize, u32)>> = HashMap::default();
    let mut found = Vec::new();
    for (&[a, b], seen) in &meetings {
        let orders = if a == b { 1.0 } else { 2.0 };
        let expected = |lag| orders * runs[&a] as f64 * runs[&b] as f64 * rate * lag;
        let lags: Vec<Nanos> = seen.iter().map(|meeting| meeting.lag).collect();
        let Some(count) = beyond_chance(&lags, expected, meetings.len()) else { continue };
        for Meeting { stretch, turns, .. } in &seen[..count] {
            for turn in turns {
                together.entry(turn.symbol()).or_default().insert((*stretch, turn.node));
            }
        }
        found.push(([a, b], lags[count - 1]));
    }
    found.retain(|(pair, _)| pair.iter().all(|it| 2 * together[it].len() > runs[it]));
    found
}

/// By rising lag. Two steps that each follow an end of their own are only threads in step.
fn meetings(sample: &Sample) -> BTreeMap<Pair, Vec<Meeting<'_>>> {
    let mut meetings: BTreeMap<Pair, Vec<Meeting>> = BTreeMap::new();
    for (stretch, traffic) in sample.stretches.iter().enumerate() {
        let has_cause = |at: usize| matches!(traffic.links[at], Some(Link::After(_)));
        for (at, turn) in traffic.turns.iter().enumerate().filter(|(_, turn)| !turn.is_led_in()) {
            let earlier = traffic.turns[..at].iter().enumerate().rev().take(BRANCHES);
            let under_way = earlier.filter(|(_, it)| !it.is_led_in() && it.end > turn.start);
            for (before, other) in under_way.take(SEVERAL) {
                if !(has_cause(before) && has_cause(at)) {
                    let (lag, turns) = (turn.start - other.start + sample.blur, [other, turn]);
                    meetings.entry(pair(turns)).or_default().push(Meeting { lag, stretch, turns });
                }
            }
        }
    }
    meetings.values_mut().for_each(|seen| seen.sort_unstable_by_key(|meeting| meeting.lag));
    meetings
}

/// The same pairs, where a trace's clock hides their lags. Take the steps that start within a tick of
/// another's end. The clock errs either way, so about half seem to overlap it, whether they waited
/// for it or are strangers. Of those that were sent together, clearly more do.
fn hidden_by_a_tick(sample: &Sample) -> Vec<(Pair, Nanos)> {
    // How often they seem to be apart, and to overlap.
    let mut pairs: HashMap<Pair, [f64; 2]> = HashMap::default();
    for traffic in sample.stretches.iter().filter(|traffic| traffic.tick > 0) {
        for (at, before) in traffic.turns.iter().enumerate() {
            let later = &traffic.turns[at + 1..];
            let first_at = |time| later.partition_point(|turn| turn.start < time);
            let from = first_at(before.end.saturating_sub(traffic.tick));
            let to = first_at(before.end.saturating_add(traffic.tick));
            let close = later[from..to].iter().step_by((to - from) / REACH + 1);
            for turn in close.filter(|turn| turn.line != before.line) {
                let overlaps = before.end > turn.start;
                pairs.entry(pair([before, turn])).or_default()[usize::from(overlaps)] += 1.0;
            }
        }
    }
    pairs.retain(|_, &mut [apart, overlaps]| {
        excess(overlaps, CLEARLY * (apart + 1.0)) >= CONVINCING
    });
    pairs.into_keys().map(|pair| (pair, 2 * sample.blur)).collect()
}

/// Whether some branches keep clearly better time with each other than with the occasion before, or
/// with their own connections. Pages that a clock brings together do not, nor do threads that sleep
/// in step. On one occasion, each starts within `reach` of the last.
fn keep_together(sample: &Sample, is_branch: impl Fn(u32) -> bool, reach: Nanos) -> bool {
    let (mut lags, mut gaps, mut rests) = (Vec::new(), Vec::new(), Vec::new());
    for traffic in &sample.stretches {
        let rest = |turn: &Turn| {
            turn.start.saturating_sub(turn.own.map_or(0, |own| traffic.turns[own as usize].end))
        };
        let branches = traffic.turns.iter().filter(|it| is_branch(it.symbol()));
        let branches: Vec<&Turn> = branches.collect();
        let mut last = None;
        for occasion in branches.chunk_by(|a, b| b.start - a.start <= reach) {
            let start = occasion[0].start;
            gaps.extend(last.replace(start).map(|last| (start - last) as f64));
            if let [first, second, ..] = occasion {
                lags.push((second.start - start) as f64);
                rests.push(rest(first).max(rest(second)) as f64);
            }
        }
    }
    lags.len() >= SEVERAL && CLEARLY * spread(&mut lags) < spread(&mut gaps).min(spread(&mut rests))
}
