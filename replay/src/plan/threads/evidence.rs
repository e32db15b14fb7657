//! What the timing of bursts says about their cause.

use foldhash::{HashMap, HashSet};
use sqlhop_capture::patterns::IDLE;
use sqlhop_capture::record::Nanos;

use super::MS;
use super::bursts::Burst;
use super::scene::{Kind, Scene};
use super::stats::{Spread, chance_of_at_least, keeps_round_period, levels, median, share};

/// The tests that try many answers look at this many bursts, and for this many threads.
const SAMPLE: usize = 256;
const MAX_THREADS: usize = 64;

pub(super) fn by_end(bursts: &[Burst]) -> Vec<&Burst> {
    let mut ends: Vec<&Burst> = bursts.iter().collect();
    ends.sort_by_key(|burst| burst.end);
    ends
}

/// With k threads that each rest for the same time, the i-th start follows the (i - k)-th end by
/// that time. This finds the k that fits best, if any fits far better than chance.
pub(super) fn resting_threads(bursts: &[Burst]) -> Option<(usize, Spread)> {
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

/// Whether nearly every burst starts just as another starts or ends, as forks and joins do.
pub(super) fn is_triggered(bursts: &[Burst]) -> bool {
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

pub(super) enum Waves {
    /// Each waits for the whole of the one before. These are their first steps.
    Chained(Vec<u32>),
    ByTheClock,
}

/// Whether bursts start in groups, and what starts those.
pub(super) fn waves(bursts: &[Burst]) -> Option<Waves> {
    let mut end = 0;
    let groups = bursts.chunk_by(|burst, next| {
        end = burst.end.max(end);
        next.start < end
    });
    let groups: Vec<&[Burst]> = groups.collect();
    let length = Spread::of(bursts.iter().map(|b| (b.end - b.start) as f64)).median;
    let at_once = |group: &&[Burst]| {
        group.len() >= 2 && (group[group.len() / 2].start - group[0].start) as f64 <= length / 5.0
    };
    let waves: Vec<&[Burst]> = groups.iter().copied().filter(at_once).collect();
    if waves.len() < 3 || share(waves.iter().map(|w| w.len()).sum(), bursts.len()) < 0.8 {
        return None;
    }
    // Groups that a clock starts keep their period, and not their distance from the last end.
    let end = |group: &[Burst]| group.iter().map(|b| b.end).max().unwrap_or(0);
    let gap = Spread::of(groups.windows(2).map(|g| g[1][0].start.saturating_sub(end(g[0])) as f64));
    let period = Spread::of(groups.windows(2).map(|g| (g[1][0].start - g[0][0].start) as f64));
    if gap.median < length / 2.0 || gap.deviation < period.deviation / 2.0 {
        return Some(Waves::Chained(waves.iter().map(|wave| wave[0].first).collect()));
    }
    let starts: Vec<Nanos> = groups.iter().map(|group| group[0].start).collect();
    keeps_round_period(&starts, length).then_some(Waves::ByTheClock)
}

/// Whether bursts overlap while their steps never do: one thread, stalled now and then.
pub(super) fn is_one_thread(scene: &Scene, members: &[u32], bursts: &[u32]) -> bool {
    let overlapping = |levels: &[u32]| levels.iter().filter(|&&level| level > 1).count();
    let steps = || levels(members.iter().map(|&at| (scene.node(at).start, scene.node(at).end)));
    share(overlapping(bursts), bursts.len()) >= 0.25
        && overlapping(&steps()) * 10 < overlapping(bursts)
}

/// Whether there is hardly a break in the work, and the steps in flight keep reaching a number
/// that chance would often have passed: that many threads on a larger pool.
pub(super) fn is_capped(scene: &Scene, members: &[u32], bursts: &[Burst], lines: u32) -> bool {
    let Some(first) = bursts.first() else { return false };
    let (mut end, mut breaks) = (first.end, 0);
    for burst in bursts {
        breaks += burst.start.saturating_sub(end);
        end = end.max(burst.end);
    }
    let nodes = members.iter().filter(|&&at| at >= first.first).map(|&at| scene.node(at));
    let flying = levels(nodes.map(|node| (node.start, node.end)));
    let most = flying.iter().copied().max().unwrap_or(1);
    if most < 2 || lines <= most || breaks > (end - first.start) / 4 {
        return false;
    }
    let others: f64 = flying.iter().map(|&level| f64::from(level - 1)).sum();
    let busy = others / flying.len() as f64 / f64::from(lines - 1);
    share(flying.iter().filter(|&&level| level == most).count(), flying.len()) >= 0.1
        && bursts.len() as f64 * chance_of_at_least(most, lines - 1, busy) >= 3.0
}

/// A pool hands out its free connections in a fixed order: the longest free, or the latest.
/// Every connection that is much used must keep to it, or a busy job would pass for a pool.
pub(super) fn is_pool(bursts: &[Burst]) -> bool {
    let mut ends: HashMap<u32, Nanos> = HashMap::default();
    // By line: how often it was taken again, as the longest free, and as the latest.
    let mut taken: HashMap<u32, [usize; 3]> = HashMap::default();
    for burst in bursts.iter().take(4 * SAMPLE).filter(|burst| burst.rest.is_some()) {
        if let Some(own) = ends.insert(burst.line, burst.end) {
            let free = || ends.values().filter(|&&end| end < burst.start);
            let [all, oldest, latest] = taken.entry(burst.line).or_default();
            *all += 1;
            *oldest += usize::from(free().all(|&end| end >= own));
            *latest += usize::from(free().all(|&end| end <= own));
        }
    }
    let keeps = |order: usize| {
        let (all, kept) =
            taken.values().fold((0, 0), |sum, line| (sum.0 + line[0], sum.1 + line[order]));
        share(kept, all) >= 0.9
            && taken.values().all(|line| line[0] < 3 || share(line[order], line[0]) >= 0.6)
    };
    taken.len() >= 2 && (keeps(1) || keeps(2))
}

/// Whether the rests are as uneven as the times between independent events. A sleep on a busy
/// machine is uneven too, but never much shorter than usual.
pub(super) fn rests_at_random(bursts: &[Burst], rests: Spread) -> bool {
    let all = || bursts.iter().filter_map(|burst| burst.rest);
    let short = all().filter(|&rest| (rest as f64) < rests.median / 3.0);
    rests.relative() >= 0.45 && share(short.count(), all().count()) >= 0.08
}

/// Whether each connection rests for much the same time, turn after turn.
pub(super) fn rests_regularly(bursts: &[Burst]) -> bool {
    let mut last: HashMap<u32, f64> = HashMap::default();
    let change = |burst: &Burst| {
        let rest = burst.rest? as f64;
        last.insert(burst.line, rest).map(|before| (rest - before).abs() / rest.max(before))
    };
    let mut changes: Vec<f64> = bursts.iter().filter_map(change).collect();
    changes.len() >= 4 && median(&mut changes) <= 0.1
}

/// The statements that often begin a burst, and are seldom seen anywhere else.
pub(super) fn openers(scene: &Scene, members: &[u32], bursts: &[Burst]) -> HashSet<u64> {
    let mut seen: HashMap<u64, (usize, usize)> = HashMap::default();
    for first in bursts.iter().map(|b| scene.node(b.first)).filter(|n| n.kind == Kind::Request) {
        seen.entry(first.pattern).or_default().0 += 1;
    }
    for &at in members {
        seen.entry(scene.node(at).pattern).and_modify(|seen| seen.1 += 1);
    }
    let opens = |(pattern, (first, all))| (first >= 4 && first * 2 > all).then_some(pattern);
    seen.into_iter().filter_map(opens).collect()
}

/// Whether most bursts are of one length or begin with an opener, as an application's own are.
pub(super) fn are_alike(scene: &Scene, members: &[u32], bursts: &[Burst]) -> bool {
    let usual = Spread::of(bursts.iter().map(|burst| f64::from(burst.requests))).median as u32;
    let openers = openers(scene, members, bursts);
    let most = |like: &dyn Fn(&&Burst) -> bool| {
        share(bursts.iter().filter(like).count(), bursts.len()) >= 0.7
    };
    most(&|burst| burst.requests == usual)
        || most(&|burst| openers.contains(&scene.node(burst.first).pattern))
}
