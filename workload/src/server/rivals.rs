//! Chooses the pairs of statements that are worth testing for waits.
//!
//! A statement's rivals are those that hold rows of its table. It may also wait for a table that it
//! does not name: inside a procedure, a view or a trigger, or to check a foreign key. Those holders
//! are found from its slow requests, by what was freed just before each was answered.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::catalogue::Rows;
use super::holds::Holds;
use super::journal::Journal;
use super::timeline::{Timeline, Timelines};

/// Of one statement. Those that hold for longest are kept.
const MAX_RIVALS: usize = 32;
/// A request is slow if it takes this many times as long as is usual for its statement.
const SLOW: f64 = 2.0;
/// The share of a statement's slow time that must have ended with a holder of another table.
const SUSPICIOUS: f64 = 0.25;

/// By use, the uses whose holds it could have to wait for.
pub(super) fn find(journal: &Journal, holds: &Holds<'_>) -> Vec<Vec<u32>> {
    let uses = holds.catalogue.uses();
    let mut holders: Vec<u32> = (0..uses.len() as u32).collect();
    holders.retain(|&usage| {
        uses[usage as usize].rows != Rows::Application && holds.time_held[usage as usize].is_some()
    });
    holders.sort_by_key(|&usage| Reverse(holds.time_held[usage as usize]));
    let mut by_table: HashMap<u32, Vec<u32>> = HashMap::default();
    for &holder in &holders {
        by_table.entry(uses[holder as usize].table).or_default().push(holder);
    }
    let of_table = |table| by_table.get(&table).into_iter().flatten().take(MAX_RIVALS).copied();
    let mut rivals: Vec<Vec<u32>> = uses.iter().map(|it| of_table(it.table).collect()).collect();
    for (waiter, holder) in suspects(journal, holds, &holders) {
        let own = &mut rivals[waiter as usize];
        if own.len() < 2 * MAX_RIVALS && !own.contains(&holder) {
            own.push(holder);
        }
    }
    for (own, waiter) in rivals.iter_mut().zip(0..) {
        own.retain(|&holder| holds.conflict(waiter, holder));
    }
    rivals
}

/// Waiters, each with a holder in its database whose transactions ended as its slow requests did.
fn suspects(journal: &Journal, holds: &Holds<'_>, holders: &[u32]) -> Vec<(u32, u32)> {
    let database = |usage| holds.catalogue.table(holds.catalogue.usage(usage)).database;
    let by_database = |timelines: &Timelines| {
        let mut all: HashMap<u32, Vec<&Timeline>> = HashMap::default();
        for holder in holders {
            all.entry(database(*holder)).or_default().extend(timelines.statements.get(holder));
        }
        all.into_iter().map(|(database, all)| (database, Timeline::merged(&all))).collect()
    };

    let usual = usual_durations(journal, holds.catalogue.uses().len());
    let mut slow_time = vec![0.0; usual.len()];
    let mut ended_with: HashMap<(u32, u32), f64> = HashMap::default();
    for (requests, timelines) in holds.stretches(journal) {
        let in_database: HashMap<u32, Timeline> = by_database(&timelines);
        for (request, touch) in
            requests.iter().flat_map(|it| it.touches.iter().map(move |touch| (it, touch)))
        {
            let (duration, waiter) = (request.duration as f64, touch.usage);
            let allowed = SLOW * usual[waiter as usize];
            if duration <= allowed {
                continue;
            }
            slow_time[waiter as usize] += duration;
            let since = request.answered().saturating_sub(allowed as u64 + holds.blur);
            let freed = in_database.get(&database(waiter)).into_iter();
            let freed = freed.flat_map(|all| all.freed_during(request, holds.blur));
            for hold in freed.filter(|hold| hold.freed >= since && hold.asked < request.asked) {
                *ended_with.entry((waiter, hold.usage)).or_default() += duration;
            }
        }
    }
    ended_with.retain(|&(waiter, _), time| *time >= SUSPICIOUS * slow_time[waiter as usize]);
    let mut pairs: Vec<(u32, u32)> = ended_with.into_keys().collect();
    pairs.sort_unstable();
    pairs
}

/// By use, the geometric mean of its requests' durations, which a few long waits hardly move.
fn usual_durations(journal: &Journal, uses: usize) -> Vec<f64> {
    let mut logs = vec![(0.0, 0.0); uses];
    for request in journal.requests() {
        let log = (request.duration.max(1) as f64).ln();
        for touch in request.touches.iter() {
            let (sum, count) = &mut logs[touch.usage as usize];
            *sum += log;
            *count += 1.0;
        }
    }
    logs.into_iter().map(|(sum, count): (f64, f64)| (sum / count).exp()).collect()
}
