//! Bursts of requests with pauses between them: independent arrivals, or threads that rest?
//!
//! Threads that rest start a fixed time after some burst ends, or never overlap as much as chance
//! would have them. Arrivals do neither.

use foldhash::{HashMap, HashSet};
use sqlhop_capture::patterns::IDLE;
use sqlhop_capture::record::Nanos;

use super::scene::{Kind, Scene};
use super::stats::{Spread, chance_of_at_least, keeps_round_period, levels, median, share};
use super::{Judge, MS, Part, Role};

/// A shorter pause never ends a burst.
const MIN_REST: Nanos = 2 * MS;
/// Fewer bursts say nothing about their cause.
const MIN_BURSTS: usize = 8;
/// A person is never quicker.
const THINKING: f64 = 100.0 * MS as f64;
/// The tests that try many answers look at this many bursts, and for this many threads.
const SAMPLE: usize = 256;
const MAX_THREADS: usize = 64;

#[derive(Clone, Copy)]
struct Burst {
    first: u32,
    last: u32,
    line: u32,
    start: Nanos,
    end: Nanos,
    requests: u32,
    /// The pause on its own connection before it. It has none if it begins by connecting.
    rest: Option<Nanos>,
}

/// Returns whether it has decided for every step of `members`.
pub(super) fn cast(
    scene: &Scene,
    members: &[u32],
    parts: &mut [Part],
    judge: &mut Judge,
    told: bool,
) -> bool {
    let least = least_rest(scene, members);
    let mut bursts = bursts(scene, members, least);
    if told {
        arrive(scene, members, &bursts, parts);
        return true;
    }
    // Filling a pool is the set-up, and not part of the traffic.
    let filled =
        bursts.iter().rposition(|b| matches!(parts[b.first as usize].role, Role::After(_)));
    let leading = bursts.iter().take_while(|b| b.rest.is_none());
    let bare = leading.clone().take_while(|b| b.requests == 0).count();
    let filled =
        filled.filter(|&last| last < leading.count()).map_or(bare, |last| bare.max(last + 1));
    bursts.drain(..filled);
    set_aside_jobs(&mut bursts);
    let rests = Spread::of(bursts.iter().filter_map(|b| b.rest).map(|rest| rest as f64));
    let busy: f64 = bursts.iter().map(|b| (b.end - b.start) as f64).sum();
    let resting: f64 = bursts.iter().filter_map(|b| b.rest).map(|rest| rest as f64).sum();
    let connecting = share(bursts.iter().filter(|b| b.rest.is_none()).count(), bursts.len()) >= 0.5;
    let requests = Spread::of(bursts.iter().map(|b| f64::from(b.requests)));
    if bursts.len() < 4 || (!connecting && resting < busy) {
        return false;
    }
    if requests.median >= 2.0 && (connecting || rests.median >= THINKING) {
        let thinking = Some(least.max(THINKING as Nanos / 2));
        members.iter().for_each(|&at| parts[at as usize].thinking = thinking);
    }
    if bursts.len() < MIN_BURSTS {
        return false;
    }

    let lines = bursts.iter().map(|b| b.line).collect::<HashSet<_>>().len();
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
        take_turns(&bursts, threads, lag, parts);
        return false;
    }
    let pooled = lines > 1 && is_pool(&bursts);
    if !connecting && !pooled && rests_regularly(&bursts) {
        return false;
    }
    let overlap = levels(bursts.iter().map(|b| (b.start, b.end)));
    if is_triggered(&bursts) || is_one_thread(scene, members, &overlap) {
        return false;
    }
    let most = overlap.iter().copied().max().unwrap_or(1);
    let span = bursts.iter().map(|b| b.end).max().unwrap_or(0).saturating_sub(starts[0]);
    let duty = busy / span.max(1) as f64 / lines as f64;
    let missing = bursts.len() as f64 * chance_of_at_least(most, lines as u32 - 1, duty);
    if missing >= 5.0 && (connecting || pooled || most == 1) {
        bursts.iter().for_each(|b| parts[b.first as usize].sure = true);
        return false;
    }

    let resets =
        share(bursts.iter().filter(|b| scene.node(b.first).reset).count(), bursts.len()) >= 0.5;
    // A stall on a busy machine falls anywhere, so it cuts a loop into bursts of any length.
    let deliberate = rests.median >= THINKING / 2.0 || requests.relative() < 0.25;
    let random = rests.relative() >= 0.45;
    let users = lines >= 3
        && match rests.median >= THINKING {
            true => random || requests.median >= 2.0,
            false => random && resting >= 4.0 * busy,
        };
    let checked_out = connecting || (resets || pooled) && deliberate;
    // A quiet application's pool has one connection in use, and visits come as they will.
    let visits = requests.median >= 2.0
        && rests.median >= THINKING
        && rests.relative() >= 0.55
        && bursts.len() >= 20;
    let likely = checked_out || visits || users && deliberate;
    let sure = checked_out && most > 1 && bursts.len() >= 30;
    let stalls = !likely && !deliberate;
    let slow_client = !likely && lines == 1 && requests.median < 2.0;
    let open = !judge.serial(!likely, sure || stalls || slow_client);
    if open {
        arrive(scene, members, &bursts, parts);
    }
    open
}

/// The shortest pause that ends a burst: well below the pauses that most of the time goes to.
fn least_rest(scene: &Scene, members: &[u32]) -> Nanos {
    let mut quiet_since = members.first().map_or(0, |&at| scene.node(at).start);
    let pause = |&at: &u32| {
        let node = scene.node(at);
        let pause = node.pause().unwrap_or(node.start.saturating_sub(quiet_since));
        quiet_since = quiet_since.max(node.end);
        pause
    };
    let mut pauses: Vec<Nanos> = members.iter().map(pause).filter(|&p| p >= MIN_REST).collect();
    pauses.sort_unstable();
    // One long night must not hide the day's pauses.
    pauses.truncate(pauses.len() - pauses.len().div_ceil(10));
    let mut half = pauses.iter().map(|&pause| pause as f64).sum::<f64>() / 2.0;
    let typical = pauses.into_iter().find(|&pause| {
        half -= pause as f64;
        half <= 0.0
    });
    (typical.unwrap_or(0) / 30).clamp(MIN_REST, IDLE)
}

fn bursts(scene: &Scene, members: &[u32], least: Nanos) -> Vec<Burst> {
    let mut bursts: Vec<Burst> = Vec::new();
    let mut open = vec![usize::MAX; scene.lines.len()];
    for &at in members {
        let node = scene.node(at);
        let requests = u32::from(node.kind == Kind::Request);
        // A pause spent reading a result is no rest.
        let rest = node.own.zip(node.pause()).map(|(own, pause)| (pause, own.reading));
        match bursts.get_mut(open[node.line as usize]) {
            Some(burst) if rest.is_some_and(|(pause, reading)| pause < least.max(reading / 10)) => {
                (burst.last, burst.end) = (at, burst.end.max(node.end));
                burst.requests += requests;
            }
            _ => {
                open[node.line as usize] = bursts.len();
                let (line, start, end, rest) = (node.line, node.start, node.end, node.pause());
                bursts.push(Burst { first: at, last: at, line, start, end, requests, rest });
            }
        }
    }
    bursts
}

/// A connection that is busy most of the time, in far longer bursts than the rest, runs a job.
fn set_aside_jobs(bursts: &mut Vec<Burst>) {
    let usual = median(&mut bursts.iter().map(|b| f64::from(b.requests)).collect::<Vec<_>>());
    let mut lines: HashMap<u32, (f64, f64)> = HashMap::default();
    for burst in bursts.iter() {
        let (long, all) = lines.entry(burst.line).or_default();
        let time = (burst.end - burst.start) as f64;
        *long += if f64::from(burst.requests) > 8.0 * usual.max(2.0) { time } else { 0.0 };
        *all += time + burst.rest.unwrap_or(0) as f64;
    }
    bursts.retain(|burst| lines.get(&burst.line).is_none_or(|(long, all)| *long <= all / 2.0));
}

/// An arrival may by chance follow the one before so closely that they look like one burst. A
/// reset, or a statement that is seldom seen but at the start of a burst, tells them apart.
fn arrive(scene: &Scene, members: &[u32], bursts: &[Burst], parts: &mut [Part]) {
    let mut opens: HashMap<u64, (usize, usize)> = HashMap::default();
    let mut lines = vec![u32::MAX; scene.lines.len()];
    for burst in bursts {
        parts[burst.first as usize].role = Role::Arrives;
        opens.entry(scene.node(burst.first).pattern).or_default().0 += 1;
        lines[burst.line as usize] = burst.first.min(lines[burst.line as usize]);
    }
    let requests = || {
        let nodes = members.iter().map(|&at| (at, scene.node(at)));
        nodes.filter(|(at, node)| node.kind == Kind::Request && *at >= lines[node.line as usize])
    };
    for (_, node) in requests() {
        opens.entry(node.pattern).and_modify(|seen| seen.1 += 1);
    }
    let resets = requests().filter(|(_, node)| node.reset).count();
    for (at, node) in requests().filter(|(_, node)| node.own.is_some_and(|own| !own.connect)) {
        let opens =
            opens.get(&node.pattern).is_some_and(|&(first, all)| first >= 4 && first * 2 > all);
        // Some applications go back to the pool for every statement.
        if (opens || node.reset && resets < 2 * bursts.len()) && !node.in_transaction {
            parts[at as usize].role = Role::Arrives;
        }
    }
}

fn by_end(bursts: &[Burst]) -> Vec<&Burst> {
    let mut ends: Vec<&Burst> = bursts.iter().collect();
    ends.sort_by_key(|burst| burst.end);
    ends
}

/// With k threads that each rest for the same time, the i-th start follows the (i - k)-th end by
/// that time. This finds the k that fits best, if any fits far better than chance.
fn resting_threads(bursts: &[Burst]) -> Option<(usize, Spread)> {
    let ends = by_end(bursts);
    let sample = &bursts[..bursts.len().min(SAMPLE)];
    let mut gaps: Vec<f64> = sample.windows(2).map(|w| (w[1].start - w[0].start) as f64).collect();
    gaps.sort_by(f64::total_cmp);
    gaps.truncate(gaps.len() - gaps.len() / 50);
    let between = gaps.iter().sum::<f64>() / gaps.len().max(1) as f64;
    let fit = |threads: usize| {
        let lags =
            || sample[threads..].iter().zip(&ends).map(|(b, e)| b.start as f64 - e.end as f64);
        let possible = share(lags().filter(|&lag| lag < 0.0).count(), sample.len()) <= 0.02;
        possible.then(|| (threads, Spread::of(lags())))
    };
    let fits = (1..=MAX_THREADS.min(sample.len() / 4)).filter_map(fit);
    // Chance gives 0.48 for one thread and more for more, but a small sample strays from that.
    let bound = if sample.len() < 30 { 0.1 } else { 0.22 };
    let good = fits.filter(|(_, lag)| lag.deviation <= bound * between);
    good.reduce(|best, next| if next.1.deviation < best.1.deviation * 0.7 { next } else { best })
}

fn take_turns(bursts: &[Burst], threads: usize, lag: Spread, parts: &mut [Part]) {
    let slack = (4.0 * lag.deviation).max(lag.median / 20.0);
    for (burst, before) in bursts[threads..].iter().zip(by_end(bursts)) {
        let own = burst.rest.is_some_and(|rest| (rest as f64 - lag.median).abs() <= slack);
        let since = burst.start as f64 - before.end as f64;
        let part = &mut parts[burst.first as usize];
        part.sure = true;
        let plausible =
            since >= (lag.median - slack).max(0.0) && since < 2.0 * lag.median + IDLE as f64;
        // A connection that no other has replaced is that thread's own.
        let keeps = threads > 1
            && burst
                .rest
                .is_some_and(|rest| (rest as f64) < since + lag.median / 2.0 / threads as f64);
        if !own && !keeps && plausible && before.line != burst.line && before.last < burst.first {
            part.role = Role::After(before.last);
        }
    }
}

/// Whether nearly every burst starts just as another starts or ends, as forks and joins do.
fn is_triggered(bursts: &[Burst]) -> bool {
    let mut events: Vec<Nanos> = bursts.iter().flat_map(|b| [b.start, b.end]).collect();
    events.sort_unstable();
    let since = |burst: &Burst| {
        let before = &events[..events.partition_point(|&event| event <= burst.start)];
        before.iter().nth_back(1).map_or(0, |event| burst.start - event)
    };
    // By chance, one start in five would come this soon. Long gaps do not count towards the mean.
    let gaps = events.windows(2).map(|pair| (pair[1] - pair[0]).min(IDLE));
    let soon = (gaps.sum::<Nanos>() / events.len() as Nanos / 5).min(5 * MS);
    share(bursts.iter().filter(|burst| since(burst) <= soon).count(), bursts.len()) >= 0.8
}

/// Whether bursts overlap while their steps never do: one thread, stalled now and then.
fn is_one_thread(scene: &Scene, members: &[u32], bursts: &[u32]) -> bool {
    let overlapping = |levels: &[u32]| levels.iter().filter(|&&level| level > 1).count();
    let steps = || levels(members.iter().map(|&at| (scene.node(at).start, scene.node(at).end)));
    share(overlapping(bursts), bursts.len()) >= 0.25
        && overlapping(&steps()) * 10 < overlapping(bursts)
}

/// A pool hands out its free connections in a fixed order: the longest free, or the latest.
fn is_pool(bursts: &[Burst]) -> bool {
    let mut ends: HashMap<u32, Nanos> = HashMap::default();
    let (mut choices, mut oldest, mut newest) = (0, 0, 0);
    for burst in bursts.iter().take(SAMPLE) {
        if let Some(own) = ends.insert(burst.line, burst.end) {
            let free = || ends.values().filter(|&&end| end < burst.start);
            if free().next().is_some() {
                choices += 1;
                oldest += usize::from(free().all(|&end| end >= own));
                newest += usize::from(free().all(|&end| end <= own));
            }
        }
    }
    choices >= MIN_BURSTS && share(oldest.max(newest), choices) >= 0.9
}

/// Whether each connection rests for much the same time, turn after turn.
fn rests_regularly(bursts: &[Burst]) -> bool {
    let mut last: HashMap<u32, f64> = HashMap::default();
    let change = |burst: &Burst| {
        let rest = burst.rest? as f64;
        last.insert(burst.line, rest).map(|before| (rest - before).abs() / rest.max(before))
    };
    let mut changes: Vec<f64> = bursts.iter().filter_map(change).collect();
    changes.len() >= 4 && median(&mut changes) <= 0.1
}
