//! The pairs of statements that start together.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use sqlhop_capture::record::Nanos;

use crate::chance::{CONVINCING, SEVERAL, beyond_chance, excess};
use crate::pages::node::Link;
use crate::pages::sample::Sample;
use crate::pages::traffic::{BRANCHES, REACH, Traffic};
use crate::pages::turn::Turn;

/// In a trace, statements start together if they overlap more than this many times as often as not.
/// That leaves room for the importer, which places a busy connection's steps later in their tick.
const MOSTLY: f64 = 2.0;

/// Two symbols, the lower first.
pub(super) type Pair = [u32; 2];

/// Two turns of a stretch, of which the second starts while the first is under way.
struct Meeting<'a> {
    lag: Nanos,
    stretch: usize,
    turns: [&'a Turn; 2],
    /// What the first waited for.
    cause: Option<Link>,
    /// The same statement follows each.
    go_on_alike: bool,
}

/// Each with the longest that one lags the other.
pub(super) fn starting_together(sample: &Sample) -> Vec<(Pair, Nanos)> {
    [as_a_rule(sample), hidden_by_a_tick(sample)].concat()
}

fn pair([a, b]: [&Turn; 2]) -> Pair {
    [a.symbol().min(b.symbol()), a.symbol().max(b.symbol())]
}

/// Those that start together beyond chance. Each of the two must mostly start beside something, and
/// the rarer mostly beside the other, for strangers do so only now and then.
fn as_a_rule(sample: &Sample) -> Vec<(Pair, Nanos)> {
    let mut runs: HashMap<u32, usize> = HashMap::default();
    for turn in sample.stretches.iter().flat_map(|traffic| &traffic.turns) {
        *runs.entry(turn.symbol()).or_default() += 1;
    }
    let meetings = meetings(sample);
    let rate = sample.crowding() / sample.span;
    // By symbol, the runs that start beside another.
    let mut together: HashMap<u32, HashSet<(usize, u32)>> = HashMap::default();
    let (mut found, mut pages) = (Vec::new(), HashSet::default());
    for (&[a, b], seen) in &meetings {
        let orders = if a == b { 1.0 } else { 2.0 };
        let expected = |lag| orders * runs[&a] as f64 * runs[&b] as f64 * rate * lag;
        let lags: Vec<Nanos> = seen.iter().map(|meeting| meeting.lag).collect();
        let Some(count) = beyond_chance(&lags, expected, meetings.len()) else { continue };
        if a == b && are_pages(&seen[..count]) {
            pages.insert(a);
        }
        let mut as_a_pair = HashSet::default();
        let rarer = if runs[&a] < runs[&b] { a } else { b };
        for Meeting { stretch, turns, .. } in &seen[..count] {
            for turn in turns {
                together.entry(turn.symbol()).or_default().insert((*stretch, turn.node));
                as_a_pair.extend((turn.symbol() == rarer).then_some((*stretch, turn.node)));
            }
        }
        if 2 * as_a_pair.len() > runs[&rarer] {
            found.push(([a, b], lags[count - 1]));
        }
    }
    found.retain(|(pair, _)| {
        pair.iter().all(|it| 2 * together[it].len() > runs[it] && !pages.contains(it))
    });
    found
}

/// Whether the runs of one statement that meet are so many pages: nothing starts them, and they go on
/// alike. A page's branches have a cause, or else only one goes on.
fn are_pages(seen: &[Meeting<'_>]) -> bool {
    let leading = seen.iter().filter(|it| !matches!(it.cause, Some(Link::Beside(_))));
    2 * leading.clone().filter(|it| it.cause.is_none() && it.go_on_alike).count() > leading.count()
}

/// By turn, the symbol of the step that follows it, or that follows the request which it leads in.
fn next_statements(traffic: &Traffic) -> Vec<Option<u32>> {
    let mut next = vec![None; traffic.turns.len()];
    for (at, (turn, link)) in traffic.turns.iter().zip(&traffic.links).enumerate().rev() {
        if let Some(Link::After(before)) = *link {
            next[before as usize] = if turn.is_led_in() { next[at] } else { Some(turn.symbol()) };
        }
    }
    next
}

/// By rising lag. Two steps that each follow an end of their own are only threads in step.
fn meetings(sample: &Sample) -> BTreeMap<Pair, Vec<Meeting<'_>>> {
    let mut meetings: BTreeMap<Pair, Vec<Meeting>> = BTreeMap::new();
    for (stretch, traffic) in sample.stretches.iter().enumerate() {
        let has_cause = |at: usize| matches!(traffic.links[at], Some(Link::After(_)));
        let next = next_statements(traffic);
        for (at, turn) in traffic.turns.iter().enumerate().filter(|(_, turn)| !turn.is_led_in()) {
            let earlier = traffic.turns[..at].iter().enumerate().rev().take(BRANCHES);
            let under_way = earlier.filter(|(_, it)| !it.is_led_in() && it.end > turn.start);
            for (before, other) in under_way.take(SEVERAL) {
                if !(has_cause(before) && has_cause(at)) {
                    let lag = traffic.pause(Link::Beside(before as u32), at);
                    let (turns, cause) = ([other, turn], traffic.links[before]);
                    let go_on_alike = next[at].is_some() && next[before] == next[at];
                    let meeting = Meeting { lag, stretch, turns, cause, go_on_alike };
                    meetings.entry(pair(turns)).or_default().push(meeting);
                }
            }
        }
    }
    meetings.values_mut().for_each(|seen| seen.sort_unstable_by_key(|meeting| meeting.lag));
    meetings
}

/// The same pairs, where a trace's clock hides their lags. Take the steps that start within a tick of
/// another's end. The clock errs either way, so about half seem to overlap it, whether they waited
/// for it or are strangers. Of those that were sent together, most do.
fn hidden_by_a_tick(sample: &Sample) -> Vec<(Pair, Nanos)> {
    // How often they seem to be apart, and to overlap.
    let mut pairs: HashMap<Pair, [f64; 2]> = HashMap::default();
    for traffic in sample.stretches.iter().filter(|traffic| traffic.tick > 0) {
        for (at, before) in traffic.turns.iter().enumerate().filter(|(_, it)| !it.is_led_in()) {
            let later = &traffic.turns[at + 1..];
            let first_at = |time| later.partition_point(|turn| turn.start < time);
            let from = first_at(before.end.saturating_sub(traffic.tick));
            let to = first_at(before.end.saturating_add(traffic.tick));
            let close = later[from..to].iter().step_by((to - from) / REACH + 1);
            for turn in close.filter(|turn| turn.line != before.line && !turn.is_led_in()) {
                let overlaps = before.end > turn.start;
                pairs.entry(pair([before, turn])).or_default()[usize::from(overlaps)] += 1.0;
            }
        }
    }
    pairs
        .retain(|_, &mut [apart, overlaps]| excess(overlaps, MOSTLY * (apart + 1.0)) >= CONVINCING);
    pairs.into_keys().map(|pair| (pair, 2 * sample.blur)).collect()
}
