//! Whether each connection has a thread of its own, or fewer threads share them.
//!
//! Independent connections overlap by chance. Where they overlap far less than they should, or
//! never above some number, that number of threads is taking turns on them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use sqlhop_capture::patterns::IDLE;

use super::scene::{Kind, Scene};
use super::stats::{Spread, chance_of_at_least, share};
use super::view::View;
use super::{Judge, Part, Role, STALL, barriers};

/// The number of threads is judged from about this many hand-overs on either side.
const NEIGHBOURS: usize = 32;

pub(super) fn cast(scene: &Scene, members: &[u32], parts: &mut [Part], judge: &mut Judge) {
    let nodes = || members.iter().map(|&at| scene.node(at));
    if nodes().zip(nodes().skip(1)).all(|(a, b)| a.line == b.line || b.kind == Kind::Connect) {
        return;
    }
    let view = View::new(scene, members);
    let overlaps = view.overlaps();
    wakes(&view, &overlaps, parts);
    barriers::cast(&view, parts, judge);
    // A little work in the background must not hide that the main work is one thread's.
    let background =
        |line: u32| share(overlaps[line as usize], scene.lines[line as usize].nodes.len()) >= 0.3;
    let main: Vec<u32> =
        members.iter().copied().filter(|&at| !background(scene.node(at).line)).collect();
    if main.len() < members.len() && share(main.len(), members.len()) >= 0.7 {
        one_thread(&View::new(scene, &main), parts, judge);
    } else {
        one_thread(&view, parts, judge);
    }
    fewer_threads(&view, parts, judge);
}

/// A connection that lay unused while others worked, as a set-up connection does, is not a thread.
fn wakes(view: &View, overlaps: &[usize], parts: &mut [Part]) {
    let scene = view.scene;
    for i in (0..view.members.len()).filter(|&i| view.switches(i)) {
        let (at, node) = (view.members[i], view.node(i));
        let (Some(own), Some(pause)) = (node.own, node.pause()) else { continue };
        let others_worked = view.node(i - 1).start >= own.end && pause / 2 > view.quiet[i];
        if !others_worked || parts[at as usize].role != Role::Follows {
            continue;
        }
        let line = &scene.lines[node.line as usize].nodes;
        if !own.connect && line.len() > 4 && (pause as f64) < scene.long_pause(node.line) {
            continue;
        }
        // A worker that was merely stalled goes on with what it was doing.
        let worker = share(overlaps[node.line as usize], line.len()) >= 0.1;
        let recent = line[..line.partition_point(|&earlier| earlier < at)].iter().rev().take(8);
        let same_work =
            own.connect || recent.into_iter().any(|&at| scene.node(at).pattern == node.pattern);
        if !worker || pause >= STALL || (!same_work && view.flying[i] == 1) {
            parts[at as usize].role = Role::Wakes;
        }
    }
}

/// Finds stretches in which connections take turns and never overlap.
fn one_thread(view: &View, parts: &mut [Part], judge: &mut Judge) {
    let n = view.members.len();
    let requests = (0..n).filter(|&i| view.node(i).kind == Kind::Request);
    let overlaps_elsewhere = share(requests.filter(|&i| view.flying[i] > 1).count(), n) > 0.02;
    let mut from = 0;
    while from < n {
        let to = (from + 1..n).find(|&i| view.flying[i] > 1).unwrap_or(n);
        let stretch = std::mem::replace(&mut from, to)..to;
        let least = if overlaps_elsewhere { NEIGHBOURS } else { 2 };
        if stretch.len() <= least {
            continue;
        }
        let turns: Vec<usize> = stretch.clone().skip(1).filter(|&i| view.switches(i)).collect();
        if turns.len() < least {
            continue;
        }
        // Had each connection a thread of its own, this many turns would have begun too early.
        let busy = |&i: &usize| {
            let length = view.node(i - 1).duration() as f64;
            length / (length + view.quiet[i] as f64).max(1.0)
        };
        let missing = turns.iter().map(busy).sum::<f64>() / 2.0;
        let since_any = Spread::of(turns.iter().map(|&i| view.quiet[i] as f64));
        let since_own = Spread::of(turns.iter().map(|&i| view.node(i).pause().unwrap_or(0) as f64));
        let paced = turns.len() >= 8
            && since_any.relative() <= 0.3
            && since_any.deviation <= since_own.deviation * 0.8;
        let self_paced = turns.len() >= 8 && since_own.deviation < since_any.deviation / 2.0;
        // Among connections that do overlap, some long stretch without an overlap is bound to occur.
        let likely = !self_paced
            && if overlaps_elsewhere {
                missing >= 8.0
            } else {
                missing >= 0.7 || paced || rotates(view, &turns)
            };
        if judge.serial(likely, self_paced || missing >= 8.0 && !is_divided(view, &turns)) {
            for &i in &turns {
                let prompt = view.quiet[i] < IDLE;
                let part = &mut parts[view.members[i] as usize];
                part.role = if prompt { Role::After(view.members[i - 1]) } else { Role::Takes };
            }
            // The window's first step goes on from the last window's.
            let first = &mut parts[view.members[0] as usize];
            if stretch.start == 0 && first.role == Role::Follows {
                (first.role, first.sure) = (Role::Takes, true);
            }
        }
    }
}

/// Whether the connections are taken in one order, round after round.
fn rotates(view: &View, turns: &[usize]) -> bool {
    let mut after = HashMap::default();
    let pairs = turns.iter().map(|&i| (view.node(i - 1).conn, view.node(i).conn));
    let as_before = pairs.filter(|&(from, to)| after.insert(from, to) == Some(to)).count();
    as_before >= 8 && share(as_before, turns.len() - after.len()) >= 0.9
}

/// Whether each connection has statements of its own. One thread that reads on one and writes on
/// another looks the same as a producer and a consumer.
fn is_divided(view: &View, turns: &[usize]) -> bool {
    let mut owners = HashMap::default();
    let mut nodes = turns.iter().take(256).map(|&i| view.node(i));
    nodes.all(|node| *owners.entry(node.pattern).or_insert(node.conn) == node.conn)
}

/// Finds several threads on a pool that has more connections than that.
fn fewer_threads(view: &View, parts: &mut [Part], judge: &mut Judge) {
    let alive = chains(view.scene, view.members, parts);
    let shared =
        || (0..alive.len()).filter(|&i| alive[i] > 1 && view.node(i).kind == Kind::Request);
    let most = view.flying.iter().copied().max().unwrap_or(1);
    let lines = Spread::of(shared().map(|i| f64::from(alive[i]))).median as u32;
    if most < 2 || lines <= most {
        return;
    }
    let count = shared().count();
    let others: f64 = shared().map(|i| f64::from(view.flying[i] - 1)).sum();
    let busy = others / count as f64 / f64::from(lines - 1);
    let missing = count as f64 * chance_of_at_least(most, lines - 1, busy);
    let at_most = share(shared().filter(|&i| view.flying[i] == most).count(), count);
    let resets = share(shared().filter(|&i| view.node(i).reset).count(), count) > 0.1;
    let likely = missing >= 5.0 && (at_most >= 0.05 || resets);
    let sure = if likely { at_most >= 0.5 } else { missing < 1.0 && at_most < 0.05 };
    if !judge.serial(likely, sure) {
        return;
    }
    // Threads that got ahead in the recording would be held to the same pace by a link.
    let evenly = !judge.serial(false, false);
    for i in (0..alive.len()).filter(|&i| view.switches(i) && !view.node(i).in_transaction) {
        let part = &mut parts[view.members[i] as usize];
        if matches!(part.role, Role::Follows | Role::Wakes) {
            (part.role, part.sure) = (Role::Takes, true);
        }
        (part.shares_work, part.spare_connections) = (evenly, true);
    }
}

/// Marks the steps that free their thread, and returns how many threads are busy as each starts.
/// A thread is busy through the pauses on a connection that it keeps.
fn chains(scene: &Scene, members: &[u32], parts: &mut [Part]) -> Vec<u32> {
    for &at in members {
        let next =
            scene.node(at).next.filter(|next| members.last().is_some_and(|last| next <= last));
        let follows = |next: u32| parts[next as usize].role == Role::Follows;
        // A timer's connection is no member past its connect.
        let member = |next: u32| {
            scene.node(at).kind != Kind::Connect || members.binary_search(&next).is_ok()
        };
        parts[at as usize].frees = !next.is_some_and(|next| follows(next) && member(next));
    }
    let mut alive = 0u32;
    for &at in members {
        match parts[at as usize].role {
            Role::After(before) => {
                // A step of the next window will look for that thread among the free ones.
                let together = before as usize >= scene.ready || (at as usize) < scene.ready;
                parts[at as usize].inherits =
                    together && std::mem::take(&mut parts[before as usize].frees);
            }
            Role::Follows
                if scene.node(at).own.is_some_and(|own| scene.place(own.id).is_none()) =>
            {
                alive += 1
            }
            _ => {}
        }
    }
    let mut releases = BinaryHeap::new();
    let level = |&at: &u32| {
        let (node, part) = (scene.node(at), parts[at as usize]);
        while releases.peek().is_some_and(|&Reverse(end)| end <= node.start) {
            releases.pop();
            alive = alive.saturating_sub(1);
        }
        alive += u32::from(part.role != Role::Follows && !part.inherits);
        if part.frees {
            releases.push(Reverse(node.end));
        }
        alive.max(1)
    };
    members.iter().map(level).collect()
}

/// The threads that exist at a hand-over are the most that were busy, both before and after it.
pub(super) fn count_threads(scene: &Scene, members: &[u32], parts: &mut [Part]) {
    let levels = chains(scene, members, parts);
    let mut handovers = Vec::new();
    for (&at, level) in members.iter().zip(levels) {
        let part = &mut parts[at as usize];
        part.level = level;
        if matches!(part.role, Role::Takes | Role::Wakes) {
            handovers.push((at as usize, level));
        }
    }
    let mut most: HashMap<u64, u32> = HashMap::default();
    for &(at, level) in handovers.iter().filter(|handover| parts[handover.0].shares_work) {
        most.entry(scene.nodes[at].pattern)
            .and_modify(|most| *most = level.max(*most))
            .or_insert(level);
    }
    let before = recent_peaks(handovers.iter().map(|h| h.1));
    let after = recent_peaks(handovers.iter().rev().map(|h| h.1));
    for ((at, _), (before, after)) in
        handovers.iter().zip(before.into_iter().zip(after.into_iter().rev()))
    {
        let shared = parts[*at].shares_work.then(|| most[&scene.nodes[*at].pattern]);
        parts[*at].width = before.min(after).max(shared.unwrap_or(0));
    }
}

fn recent_peaks(levels: impl Iterator<Item = u32>) -> Vec<u32> {
    let (mut earlier, mut current) = (0, 0);
    let peak = |(i, level): (usize, u32)| {
        if i % NEIGHBOURS == 0 {
            earlier = std::mem::take(&mut current);
        }
        current = level.max(current);
        current.max(earlier)
    };
    levels.enumerate().map(peak).collect()
}
