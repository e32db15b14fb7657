//! Connections that a timer drives: their turns come by the clock, and nothing waits for them.

use sqlhop_capture::patterns::IDLE;
use sqlhop_capture::record::Nanos;

use super::scene::{Kind, Line, Scene};
use super::stats::{Spread, keeps_round_period, median, share};
use super::{Judge, MS, Part, Role};

/// No timer is taken to fire after a shorter pause.
const MIN_PAUSE: Nanos = 5 * MS;
const MIN_TICKS: usize = 4;
/// A poll is this many requests at most.
const POLL_REQUESTS: usize = 4;

/// A connection that works in regular turns.
struct Rhythm {
    ticks: Vec<u32>,
    /// The period holds while the work varies, which a loop that sleeps cannot do.
    fixed_rate: bool,
    /// Each turn is the same short look at the database.
    polls: bool,
    /// And with the same values, so it is not working through anything.
    identical: bool,
    period: f64,
}

pub(super) fn cast(scene: &Scene, parts: &mut [Part], judge: &mut Judge) {
    let rhythms: Vec<(&Line, Rhythm)> =
        scene.lines.iter().filter_map(|line| Some((line, rhythm(scene, line)?))).collect();
    let polling = rhythms.iter().filter(|(_, rhythm)| rhythm.polls || rhythm.fixed_rate);
    let regular: usize = polling.map(|(line, _)| line.nodes.len()).sum();
    let other_work = scene.nodes.iter().filter(|n| n.kind != Kind::Close).count() - regular;
    for (line, rhythm) in &rhythms {
        let beside_a_job = other_work > line.nodes.len() * if rhythm.identical { 1 } else { 5 };
        let slow = rhythm.identical && rhythm.period >= IDLE as f64;
        // One of a pool's connections also runs one statement at regular times, as do all the others.
        let pattern = scene.node(rhythm.ticks[rhythm.ticks.len() / 2]).pattern;
        let its_own = || {
            scene.nodes.iter().filter(|node| node.pattern == pattern).count() < 2 * line.nodes.len()
        };
        let poller = rhythm.polls && (beside_a_job || slow) && (rhythm.identical || its_own());
        if !(rhythm.fixed_rate || poller) || judge.serial(false, rhythm.fixed_rate && beside_a_job)
        {
            continue;
        }
        line.nodes
            .iter()
            .filter(|&&at| at >= rhythm.ticks[0])
            .for_each(|&at| parts[at as usize].polls = poller);
        // The first turn follows whatever set the timer.
        for &at in &rhythm.ticks[1..] {
            parts[at as usize].role = Role::Ticks { polls: poller || scene.node(at).reset };
        }
    }
}

/// `members`, less each timer's connection from its first turn on.
pub(super) fn untimed(scene: &Scene, members: &[u32], parts: &[Part]) -> Vec<u32> {
    let ticks = |at: &u32| matches!(parts[*at as usize].role, Role::Ticks { .. });
    let mut timed: Vec<u32> =
        members.iter().copied().filter(ticks).map(|at| scene.node(at).line).collect();
    timed.sort_unstable();
    timed.dedup();
    let kept = |at: &u32| {
        let node = scene.node(*at);
        node.kind == Kind::Connect || timed.binary_search(&node.line).is_err()
    };
    members.iter().copied().filter(kept).collect()
}

fn rhythm(scene: &Scene, line: &Line) -> Option<Rhythm> {
    let pause = |at: &u32| scene.node(*at).pause().unwrap_or(0);
    let mut long: Vec<f64> =
        line.nodes.iter().map(pause).filter(|&p| p >= MIN_PAUSE).map(|p| p as f64).collect();
    if long.len() < MIN_TICKS {
        return None;
    }
    let least = (median(&mut long) / 2.0) as Nanos;
    let ticks: Vec<u32> = line.nodes.iter().copied().filter(|at| pause(at) >= least).collect();
    let starts: Vec<Nanos> = ticks.iter().map(|&at| scene.node(at).start).collect();
    let periods = || starts.windows(2).map(|pair| (pair[1] - pair[0]) as f64);
    let pauses = || ticks[1..].iter().map(|at| pause(at) as f64);
    let (period, rest) = (Spread::of(periods()), Spread::of(pauses()));
    if ticks.len() < MIN_TICKS || period.relative() > 0.1 || rest.median < period.median / 2.0 {
        return None;
    }
    // A connection that works on between its long pauses was only stalled.
    let working: f64 = line
        .nodes
        .iter()
        .filter(|&&at| at > ticks[0])
        .map(pause)
        .filter(|&p| p < least)
        .map(|p| p as f64)
        .sum();
    if working > pauses().sum::<f64>() / 2.0 {
        return None;
    }
    let length = Spread::of(periods().zip(pauses()).map(|(period, pause)| period - pause)).median;

    let usual = scene.node(ticks[ticks.len() / 2]);
    let like_usual = |values: bool| {
        let turns = ticks.iter().map(|&at| scene.node(at));
        let like =
            turns.filter(|n| n.pattern == usual.pattern && (!values || n.values == usual.values));
        share(like.count(), ticks.len()) >= 0.8
    };
    let turns = line.nodes.iter().filter(|&&at| at >= ticks[0]).count();
    let identical = usual.values != 0 && like_usual(true);
    let polls =
        turns <= ticks.len() * POLL_REQUESTS && like_usual(false) && (identical || usual.reads);

    // With no noise at all, a round period and a round pause are equally good stories.
    let round_pause = rest.deviation == 0.0 && rest.median % MS as f64 == 0.0;
    let round = keeps_round_period(&starts, length)
        && (!round_pause || polls || period.median >= IDLE as f64);
    let absorbs =
        ticks.len() >= 12 && period.deviation < rest.deviation / 4.0 && rest.deviation > MS as f64;
    Some(Rhythm { ticks, fixed_rate: round || absorbs, polls, identical, period: period.median })
}
