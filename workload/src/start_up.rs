//! Leaves the logins that fill a pool out of a sweep's first step.
//!
//! An application that runs on through a sweep logs in during the first step alone. A forecast from
//! that step would charge every later one for those logins.

use foldhash::HashSet;

use crate::table::{Part, Recording, Step, StepKind, Store};

/// Makes each connection that outlives the first step count as open from the start. One that closes
/// within it, as when a command is run anew at each step, keeps its login.
pub(crate) fn leave_out_logins(recordings: &mut [Recording], store: &Store) {
    let mut used = recordings.iter_mut().filter(|recording| recording.profile.requests() > 0);
    let (Some(first), Some(_)) = (used.next(), used.next()) else { return };
    first.first_start = None;
    for part in first.parts.0.values_mut() {
        let closes = part.steps.blocks().flatten().filter(|step| step.kind == StepKind::Close);
        let closed: HashSet<u64> = closes.map(|step| step.connection).collect();
        let mut kept = Part::new(store);
        for mut step in part.steps.blocks().flatten() {
            if step.kind == StepKind::Login && !closed.contains(&step.connection) {
                let cost = Default::default();
                step =
                    Step { kind: StepKind::Appear, start: step.end(), duration: 0, cost, ..step };
            }
            if step.kind.is_work() {
                first.first_start = first.first_start.into_iter().chain([step.start]).min();
            }
            kept.push(step);
        }
        *part = kept;
    }
}
