//! Bursts of requests with pauses between them: independent arrivals, or threads that rest?
//!
//! Threads that rest start a fixed time after some burst ends, or never overlap as much as chance
//! would have them. Arrivals do neither.

use foldhash::{HashMap, HashSet};
use sqlhop_capture::patterns::IDLE;
use sqlhop_capture::record::Nanos;

use super::bursts::{self, Burst, least_rest, set_aside_jobs};
use super::evidence::{
    Waves, are_alike, by_end, is_capped, is_one_thread, is_pool, is_triggered, openers,
    resting_threads, rests_at_random, rests_regularly, waves,
};
use super::scene::{Kind, Scene};
use super::stats::{Spread, chance_of_at_least, keeps_round_period, levels, share};
use super::{Judge, MS, Part, Role};

/// Fewer bursts say nothing about their cause.
const MIN_BURSTS: usize = 8;
/// Fewer requests between pauses are a slow job's row, and not a user's page.
const PAGE: f64 = 5.0;
/// A person is never quicker.
const THINKING: f64 = 100.0 * MS as f64;

/// Returns whether it has decided for every step of `members`.
pub(super) fn cast(
    scene: &Scene,
    members: &[u32],
    parts: &mut [Part],
    judge: &mut Judge,
    pools: &[Vec<u32>],
    told: bool,
) -> bool {
    let least = least_rest(scene, members);
    let mut bursts = bursts::cut(scene, members, least);
    if told {
        arrive(scene, members, &bursts, parts);
        return true;
    }
    // Filling a pool is the set-up, and not part of the traffic.
    let filled = pools.first().filter(|pool| members.iter().take(16).any(|at| *at == pool[0]));
    let filled = filled
        .and_then(|pool| pool.last())
        .map_or(0, |&last| bursts.partition_point(|b| b.first <= last));
    let bare = bursts.iter().take_while(|b| b.rest.is_none() && b.requests == 0).count();
    bursts.drain(..filled.max(bare));
    set_aside_jobs(&mut bursts);
    let rests = Spread::of(bursts.iter().filter_map(|b| b.rest).map(|rest| rest as f64));
    let busy: f64 = bursts.iter().map(|b| (b.end - b.start) as f64).sum();
    let resting: f64 = bursts.iter().filter_map(|b| b.rest).map(|rest| rest as f64).sum();
    let connecting = share(bursts.iter().filter(|b| b.rest.is_none()).count(), bursts.len()) >= 0.5;
    let requests = Spread::of(bursts.iter().map(|b| f64::from(b.requests)));
    if bursts.len() < 4 || (!connecting && resting < busy) {
        return false;
    }
    if requests.median >= PAGE && (connecting || rests.median >= THINKING) {
        let thinking = Some(least.max(THINKING as Nanos / 2));
        members.iter().for_each(|&at| parts[at as usize].thinking = thinking);
    }
    if bursts.len() < MIN_BURSTS {
        return false;
    }

    match connecting.then(|| waves(&bursts)).flatten() {
        Some(Waves::Chained(firsts)) => {
            firsts.into_iter().for_each(|at| parts[at as usize].role = Role::Wakes);
            return false;
        }
        Some(Waves::ByTheClock) if !judge.serial(false, false) => {
            arrive(scene, members, &bursts, parts);
            return true;
        }
        _ => {}
    }

    // A connection that is used once, beside others that are used again and again, is no user's.
    let used = bursts.iter().filter(|b| connecting || b.rest.is_some());
    let lines = used.map(|b| b.line).collect::<HashSet<_>>().len().max(1);
    let starts: Vec<Nanos> = bursts.iter().map(|b| b.start).collect();
    let length = Spread::of(bursts.iter().map(|b| (b.end - b.start) as f64)).median;
    let resting_threads = resting_threads(&bursts);
    let period = Spread::of(starts.windows(2).map(|pair| (pair[1] - pair[0]) as f64));
    let by_an_end = resting_threads.is_some_and(|(threads, lag)| {
        lag.deviation < period.deviation / 2.0 || threads == 1 && lag.median < length / 4.0
    });
    if lines > 1
        && !by_an_end
        && keeps_round_period(&starts, length)
        && !judge.serial(false, bursts.len() >= 20)
    {
        arrive(scene, members, &bursts, parts);
        return true;
    }
    if let Some((threads, lag)) = resting_threads {
        // A connection's own pause may be steadier still, and then it has a thread to itself.
        if connecting || rests.deviation >= lag.deviation / 2.0 {
            take_turns(&bursts, threads, lag, parts);
        }
        return false;
    }
    let pooled = lines > 1 && is_pool(&bursts);
    if !connecting && !pooled && rests_regularly(&bursts) {
        return false;
    }
    let overlap = levels(bursts.iter().map(|b| (b.start, b.end)));
    if is_triggered(&bursts)
        || is_one_thread(scene, members, &overlap)
        || is_capped(scene, members, &bursts, lines as u32)
    {
        return false;
    }
    let most = overlap.iter().copied().max().unwrap_or(1);
    let span = bursts.iter().map(|b| b.end).max().unwrap_or(0).saturating_sub(starts[0]);
    let duty = busy / span.max(1) as f64 / lines as f64;
    let missing = bursts.len() as f64 * chance_of_at_least(most, lines as u32 - 1, duty);
    // A stray overlap or two above the usual peak must not hide a fixed number of threads.
    let above = |level: u32| overlap.iter().filter(|&&seen| seen > level).count() as f64;
    let capped = (1..most).rev().take(2).any(|level| {
        let expected = bursts.len() as f64 * chance_of_at_least(level, lines as u32 - 1, duty);
        expected >= 15.0 && above(level) < expected / 5.0
    });
    if (missing >= 5.0 || capped) && (connecting || pooled || most == 1) {
        bursts.iter().for_each(|b| parts[b.first as usize].sure = true);
        return false;
    }

    let resets =
        share(bursts.iter().filter(|b| scene.node(b.first).reset).count(), bursts.len()) >= 0.5;
    // A stall on a busy machine falls anywhere, so it cuts a loop into bursts of any length.
    let deliberate = rests.median >= THINKING / 2.0 || are_alike(scene, members, &bursts);
    let random = rests_at_random(&bursts, rests);
    let users = lines >= 3
        && match rests.median >= THINKING {
            true => random || requests.median >= 2.0,
            false => random && resting >= 4.0 * busy,
        };
    // Connections that never overlap are one thread's, unless they are far apart and at random.
    let gaps =
        Spread::of(bursts.windows(2).map(|pair| pair[1].start.saturating_sub(pair[0].end) as f64));
    let far_apart =
        gaps.median >= if requests.median >= PAGE { 30.0 * MS as f64 } else { THINKING };
    let scattered = missing < 2.5 && far_apart && gaps.relative() >= 0.35;
    let serial =
        most == 1 && !scattered && (connecting || lines > 1 && (pooled || rests.median < THINKING));
    let checked_out = connecting || (resets || pooled) && deliberate;
    // A quiet application's pool has one connection in use, and visits come as they will.
    let visits = requests.median >= 2.0
        && rests.median >= THINKING
        && rests.relative() >= 0.55
        && bursts.len() >= 20;
    let likely = !serial && (checked_out || visits || users && deliberate);
    let sure = checked_out && most > 1 && bursts.len() >= 30;
    let stalls = !likely && !deliberate && gaps.median < 30.0 * MS as f64;
    let slow_client = !likely && lines == 1 && requests.median < 2.0;
    let open = !judge.serial(!likely, sure || stalls || slow_client);
    if open {
        arrive(scene, members, &bursts, parts);
    }
    open
}

/// An arrival may by chance follow the one before so closely that they look like one burst. A
/// reset, or a statement that is seldom seen but at the start of a burst, tells them apart.
fn arrive(scene: &Scene, members: &[u32], bursts: &[Burst], parts: &mut [Part]) {
    let openers = openers(scene, members, bursts);
    let mut lines = vec![u32::MAX; scene.lines.len()];
    for burst in bursts {
        parts[burst.first as usize].role = Role::Arrives;
        lines[burst.line as usize] = burst.first.min(lines[burst.line as usize]);
    }
    let requests = || {
        let nodes = members.iter().map(|&at| (at, scene.node(at)));
        nodes.filter(|(at, node)| node.kind == Kind::Request && *at >= lines[node.conn as usize])
    };
    let resets = requests().filter(|(_, node)| node.reset).count();
    for (at, node) in requests().filter(|(_, node)| node.own.is_some_and(|own| !own.connect)) {
        let opens = openers.contains(&node.pattern);
        // Some applications go back to the pool for every statement.
        if (opens || node.reset && resets < 2 * bursts.len()) && !node.in_transaction {
            parts[at as usize].role = Role::Arrives;
        }
    }
}

fn take_turns(bursts: &[Burst], threads: usize, lag: Spread, parts: &mut [Part]) {
    let slack = (4.0 * lag.deviation).max(lag.median / 20.0);
    let mut handovers = Vec::new();
    for (burst, before) in bursts[threads..].iter().zip(by_end(bursts)) {
        let own = burst.rest.is_some_and(|rest| (rest as f64 - lag.median).abs() <= slack);
        let since = burst.start as f64 - before.end as f64;
        parts[burst.first as usize].sure = true;
        let plausible =
            since >= (lag.median - slack).max(0.0) && since < 2.0 * lag.median + IDLE as f64;
        // A connection that no other has replaced is that thread's own.
        let keeps = threads > 1
            && burst
                .rest
                .is_some_and(|rest| (rest as f64) < since + lag.median / 2.0 / threads as f64);
        if !own && !keeps && plausible && before.line != burst.line && before.last < burst.first {
            handovers.push((burst, before));
        }
    }
    // A connection that goes on at its own pace has kept its thread, so it has none to hand over.
    let taken: HashSet<u32> = handovers.iter().map(|(burst, _)| burst.first).collect();
    let (mut latest, mut kept) = (HashMap::default(), HashSet::default());
    for burst in bursts {
        let previous = latest.insert(burst.line, burst.first);
        kept.extend(previous.filter(|_| !taken.contains(&burst.first)));
    }
    let rare = share(handovers.len(), bursts.len()) < 0.2;
    for (burst, before) in handovers {
        if !(rare && kept.contains(&before.first)) {
            parts[burst.first as usize].role = Role::After(before.last);
        }
    }
}
