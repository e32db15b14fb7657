//! New connections, pools that one thread fills before the work begins, and MARS sessions.

use foldhash::HashMap;

use super::scene::{Kind, Scene};
use super::{MS, Part, Role, STALL};

/// A driver sends no more requests than this to set a new connection up.
const SET_UP: usize = 8;

/// Finds the runs of connections that were each opened and set up, and then left while the next
/// one was. Returns the last step that each had by then.
pub(super) fn cast(scene: &Scene, members: &[u32], parts: &mut [Part]) -> Vec<Vec<u32>> {
    let mut connects = 0;
    for &at in members.iter().filter(|&&at| scene.node(at).own.is_none()) {
        parts[at as usize].role = Role::Takes;
        connects += 1;
    }
    if connects < 2 {
        return Vec::new();
    }
    let mut pools: Vec<Vec<(u32, u32)>> = Vec::new();
    let turns = || members.chunk_by(|&a, &b| scene.node(a).line == scene.node(b).line);
    for (first, second) in turns().zip(turns().skip(1)) {
        let (left, opened) = (scene.node(first[first.len() - 1]), scene.node(second[0]));
        // Users who arrive one after another, and stay, are further apart than their logins are long.
        let patience = if first.len() == 1 {
            STALL
        } else {
            left.end
                .saturating_sub(scene.node(first[0]).start)
                .saturating_mul(4)
                .clamp(30 * MS, STALL)
        };
        let prompt = opened.start.checked_sub(left.end).is_some_and(|gap| gap < patience);
        let closed = scene.lines[left.line as usize].closed;
        let kept = closed.is_none_or(|closed| scene.node(closed).start > opened.end);
        let opens = scene.node(first[0]).kind == Kind::Connect && opened.kind == Kind::Connect;
        if !(opens && prompt && kept && first.len() <= 1 + SET_UP) {
            continue;
        }
        // The last one's set-up is as long as the others', and may run straight into the work.
        let [earlier, later] =
            [first, second].map(|turn| (turn[0], turn[turn.len().min(first.len()) - 1]));
        match pools
            .last_mut()
            .and_then(|pool| pool.pop_if(|last| last.0 == earlier.0).map(|_| pool))
        {
            Some(pool) => pool.extend([earlier, later]),
            None => pools.push(vec![earlier, later]),
        }
    }
    // Among threads that connect all the time, two logins fall so by chance.
    pools.retain(|pool| pool.len() > 3 || pool.len() * 2 > connects);
    for pair in pools.iter().flat_map(|pool| pool.windows(2)) {
        parts[pair[1].0 as usize].role = Role::After(pair[0].1);
    }
    pools.into_iter().map(|pool| pool.into_iter().map(|turn| turn.1).collect()).collect()
}

/// A thread that is handed one of a pool's connections has waited for the whole pool.
pub(super) fn start_work(scene: &Scene, pools: &[Vec<u32>], parts: &mut [Part]) {
    for (&last, others) in pools.iter().filter_map(|pool| pool.split_last()) {
        for first in others.iter().filter_map(|&connect| scene.node(connect).next) {
            let role = &mut parts[first as usize].role;
            if matches!(role, Role::Follows | Role::Wakes)
                && scene.node(first).start >= scene.node(last).end
            {
                *role = Role::After(last);
            }
        }
    }
}

/// Drivers let one thread use a connection at a time, so a request follows the latest response on
/// its connection, whichever MARS session that came on.
pub(super) fn share_sessions(scene: &Scene, members: &[u32], parts: &mut [Part]) {
    if scene.lines.iter().all(|line| line.key.1 == 0) {
        return;
    }
    // By connection, the steps that may yet be the latest to have ended.
    let mut recent: HashMap<u32, Vec<u32>> = HashMap::default();
    for &at in members {
        let node = scene.node(at);
        let recent = recent.entry(node.conn).or_default();
        let ended = |at: &u32| scene.node(*at).end <= node.start;
        let latest = recent.iter().copied().filter(ended).max_by_key(|&at| scene.node(at).end);
        recent.retain(|at| !ended(at) || Some(*at) == latest);
        recent.push(at);
        if let Some(latest) = latest.filter(|&latest| scene.node(latest).line != node.line) {
            parts[at as usize].role = Role::After(latest);
        }
    }
}
