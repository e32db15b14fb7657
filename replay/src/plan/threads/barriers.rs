//! Workers that go in rounds: those that finish early wait for the rest, and all go on together.
//!
//! A stalled worker also pauses while others work. But most workers do not stall at once and resume
//! together, and stalls do not keep ending just as the last request in flight does.

use foldhash::{HashMap, HashSet};
use sqlhop_capture::record::Nanos;

use super::scene::{Kind, Node};
use super::stats::share;
use super::view::View;
use super::{Judge, Part, Role};

/// Workers that resume together count only if the others began this many steps meanwhile.
const MIN_WORK: usize = 3;
const MAX_WORKERS: usize = 256;

struct Barrier {
    /// The first step of each connection after it.
    steps: Vec<u32>,
    /// How far it goes to show that there are barriers. 1 is enough.
    weight: f64,
}

pub(super) fn cast(view: &View, parts: &mut [Part], judge: &mut Judge) {
    let node = |i: usize| view.node(i);
    let waited = |node: &Node| {
        node.kind == Kind::Request
            && node.own.is_some_and(|own| !own.connect)
            && node.pause().is_some_and(|pause| pause as f64 > view.scene.long_pause(node.line))
    };
    let others_worked =
        |i: usize| i > 0 && node(i).own.is_some_and(|own| node(i - 1).start >= own.end);
    let waits: Vec<usize> =
        (0..view.members.len()).filter(|&i| others_worked(i) && waited(node(i))).collect();

    let (mut barriers, mut explained, mut rest) = (Vec::new(), 0, &waits[..]);
    while let Some(&first) = rest.first() {
        let together =
            |&&i: &&usize| node(i).start - node(first).start <= moment(node(first), node(i));
        let (group, later) = rest.split_at(rest.iter().take_while(together).count().max(1));
        if let Some(barrier) = barrier(view, group) {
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
    let weight: f64 = barriers.iter().map(|barrier| barrier.weight).sum();
    let likely = explained >= 0.8 && weight >= 1.0;
    for barrier in &barriers {
        if judge.serial(likely, likely && weight >= 1.5) {
            for &at in &barrier.steps {
                let part = &mut parts[at as usize];
                if part.role == Role::Follows {
                    part.role = Role::Wakes;
                }
            }
        }
    }
}

/// How far apart two waits may end, and still have ended at once.
fn moment(first: &Node, other: &Node) -> Nanos {
    (first.pause().min(other.pause()).unwrap_or(0) / 10).max(first.duration() / 4)
}

/// `waits` are the members that end a long wait at about the same time.
fn barrier(view: &View, waits: &[usize]) -> Option<Barrier> {
    let View { scene, members, flying, quiet } = view;
    let node = |i: usize| view.node(i);
    let first = *waits.first()?;
    let ends = || waits.iter().filter_map(|&i| Some(node(i).own?.end));
    // Those that did not have to wait may be the first to go on.
    let mut lines = HashSet::default();
    let starts = (1..=first).rev().take(MAX_WORKERS).take_while(|&i| {
        node(first).start - node(i).start <= moment(node(first), node(first))
            && lines.insert(node(i).line)
    });
    let cut = starts.filter(|&i| flying[i] == 1).max_by_key(|&i| quiet[i])?;
    let latest = ends().max()?;
    let work = members[..cut].partition_point(|&at| scene.node(at).start < latest)..cut;
    let working: HashSet<u32> = work.clone().map(|i| node(i).line).collect();

    let lag = quiet[cut] + (node(first).start - node(cut).start);
    let weight = match waits.len() {
        n if work.len() >= MIN_WORK && n >= 3 * working.len() => 1.0,
        n if work.len() >= MIN_WORK && n > working.len() => 0.5,
        _ if lag <= node(cut - 1).duration() / 2 => 0.125,
        _ => return None,
    };
    // Those whose last step was in flight as the last wait began are in it too.
    let lately = work.start.saturating_sub(scene.lines.len().min(MAX_WORKERS))..cut;
    let since = ends().min()?;
    let next: HashMap<u32, Option<u32>> =
        lately.filter(|&i| node(i).end > since).map(|i| (node(i).line, node(i).next)).collect();
    let steps = waits.iter().map(|&i| members[i]).chain(next.into_values().flatten()).collect();
    Some(Barrier { steps, weight })
}
