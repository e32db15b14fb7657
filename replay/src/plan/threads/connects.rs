//! New connections, and pools that one thread fills before the work begins.

use super::scene::{Kind, Scene};
use super::{Part, Role, STALL};

/// Returns the runs of logins in which each began as the one before ended, and before that
/// connection was used.
pub(super) fn cast(scene: &Scene, members: &[u32], parts: &mut [Part]) -> Vec<Vec<u32>> {
    let mut pools: Vec<Vec<u32>> = Vec::new();
    let mut previous: Option<u32> = None;
    for &at in members {
        let node = scene.node(at);
        if node.own.is_none() {
            parts[at as usize].role = Role::Takes;
        }
        let follows = |&before: &u32| {
            let before = scene.node(before);
            let prompt = node.start.checked_sub(before.end).is_some_and(|gap| gap < STALL);
            before.kind == Kind::Connect && node.kind == Kind::Connect && prompt
        };
        if let Some(before) = previous.replace(at).filter(follows) {
            match pools.last_mut().filter(|pool| pool.last() == Some(&before)) {
                Some(pool) => pool.push(at),
                None => pools.push(vec![before, at]),
            }
        }
    }
    // Among threads that connect all the time, two logins fall so by chance.
    let connects = members.iter().filter(|&&at| scene.node(at).kind == Kind::Connect).count();
    pools.retain(|pool| pool.len() > 3 || pool.len() * 2 > connects);
    for pair in pools.iter().flat_map(|pool| pool.windows(2)) {
        parts[pair[1] as usize].role = Role::After(pair[0]);
    }
    pools
}

/// A thread that is handed one of a pool's connections has waited for the whole pool.
pub(super) fn start_work(scene: &Scene, pools: &[Vec<u32>], parts: &mut [Part]) {
    for (&last, others) in pools.iter().filter_map(|pool| pool.split_last()) {
        for first in others.iter().filter_map(|&connect| scene.node(connect).next) {
            let role = &mut parts[first as usize].role;
            if *role == Role::Follows && scene.node(first).start >= scene.node(last).end {
                *role = Role::After(last);
            }
        }
    }
}
