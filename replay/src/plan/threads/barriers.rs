//! Workers that go in rounds: those that finish early wait for the rest, and all go on together.
//!
//! A stalled worker also pauses while others work, but most of them do not stall at once and then
//! resume at a moment when nothing is in flight.

use foldhash::{HashMap, HashSet};
use sqlhop_capture::record::Nanos;

use super::scene::{Kind, Node, Scene};
use super::stats::share;
use super::{Judge, Part, Role};

/// A wait is this many times its connection's usual pause.
const UNUSUAL: f64 = 8.0;
/// The others began at least this many steps during the shortest wait.
const MIN_WORK: usize = 3;

struct Barrier {
    /// The first step of each connection after it.
    steps: Vec<u32>,
    /// Nearly all the workers waited.
    clear: bool,
}

/// By member, `flying` is how many steps were in flight as it started, itself included, and
/// `quiet` the time since the latest end.
pub(super) fn cast(
    scene: &Scene,
    members: &[u32],
    (flying, quiet): (&[u32], &[Nanos]),
    parts: &mut [Part],
    judge: &mut Judge,
) {
    let node = |i: usize| scene.node(members[i]);
    let mut usual: Vec<Option<f64>> = vec![None; scene.lines.len()];
    let mut waited = |node: &Node| {
        let usual = *usual[node.line as usize].get_or_insert_with(|| scene.usual_pause(node.line));
        node.kind == Kind::Request
            && node.own.is_some_and(|own| !own.connect)
            && node.pause().is_some_and(|pause| pause as f64 > UNUSUAL * usual)
    };
    let others_worked = |i: usize| {
        i >= MIN_WORK && node(i).own.is_some_and(|own| node(i - MIN_WORK).start >= own.end)
    };
    let waits: Vec<usize> =
        (0..members.len()).filter(|&i| others_worked(i) && waited(node(i))).collect();

    let (mut barriers, mut explained, mut rest) = (Vec::new(), 0, &waits[..]);
    while let Some(&first) = rest.first() {
        let together = |&&i: &&usize| {
            let shortest = node(i).pause().min(node(first).pause()).unwrap_or(0);
            node(i).start - node(first).start <= shortest / 10
        };
        let (group, later) = rest.split_at(rest.iter().take_while(together).count().max(1));
        if let Some(barrier) = barrier(scene, members, (flying, quiet), group) {
            barriers.push(barrier);
            explained += group.len();
        }
        rest = later;
    }
    // Where stalls are many, a few end together by chance.
    let explained = share(explained, waits.len());
    if explained <= 0.5 {
        return;
    }
    for barrier in &barriers {
        let likely = explained >= 0.8 && (barrier.clear || barriers.len() >= 2);
        if judge.serial(likely, likely && barriers.len() >= 3) {
            for &at in &barrier.steps {
                let part = &mut parts[at as usize];
                if part.role == Role::Follows {
                    part.role = Role::Wakes;
                }
            }
        }
    }
}

/// `waits` are the members that end a long wait at about the same time.
fn barrier(
    scene: &Scene,
    members: &[u32],
    (flying, quiet): (&[u32], &[Nanos]),
    waits: &[usize],
) -> Option<Barrier> {
    let node = |i: usize| scene.node(members[i]);
    let &[first, _, ..] = waits else { return None };
    let since = waits.iter().filter_map(|&i| Some(node(i).own?.end)).max()?;
    let work = members[..first].partition_point(|&at| scene.node(at).start < since)..first;
    let working: HashSet<u32> = work.clone().map(|i| node(i).line).collect();
    if work.len() < MIN_WORK || waits.len() <= working.len() {
        return None;
    }
    // One that did not have to wait may be the first to go on.
    let starts = first - working.len()..=first;
    let cut = starts.filter(|&i| flying[i] == 1).max_by_key(|&i| quiet[i])?;
    let next: HashMap<u32, Option<u32>> =
        (work.start..cut).map(|i| (node(i).line, node(i).next)).collect();
    let steps = waits.iter().map(|&i| members[i]).chain(next.into_values().flatten()).collect();
    Some(Barrier { steps, clear: waits.len() >= 3 * working.len() })
}
