//! The times in which the proxy itself did not run, and traffic waited for it.

use sqlhop_capture::record::{Nanos, Stalls};

/// A shorter wait is the ordinary unevenness of a busy machine.
pub(crate) const MIN_STALL: Nanos = 250_000_000;

/// Joins what several threads and connections saw of the same stall.
#[derive(Default)]
pub(super) struct Sightings {
    seen: Vec<(Nanos, Nanos)>,
    /// The end of the last stall that was taken.
    taken_to: Nanos,
}

impl Sightings {
    pub fn note(&mut self, from: Nanos, to: Nanos) {
        self.seen.push((from, to));
    }

    /// Those since this was last called.
    pub fn take(&mut self) -> Stalls {
        self.seen.sort_unstable();
        self.seen.dedup_by(|later, earlier| {
            let overlaps = later.0 <= earlier.1;
            if overlaps {
                earlier.1 = earlier.1.max(later.1);
            }
            overlaps
        });
        let mut stalls = Stalls::default();
        for (from, to) in self.seen.drain(..) {
            let from = from.max(self.taken_to);
            let time = to.saturating_sub(from);
            if time >= MIN_STALL {
                stalls.add(&Stalls { count: 1, time, longest: time, longest_from: from });
                self.taken_to = to;
            }
        }
        stalls
    }
}

/// Notices a stall of the whole process by how late its own beats come. It needs no help from the
/// system, and also sees connections that waited to be accepted.
#[derive(Default)]
pub(crate) struct Pulse {
    /// When the last beat was, and the traffic up to then.
    last: Option<(Nanos, u64)>,
    /// A stall that has just ended, and the traffic before it.
    suspect: Option<(Nanos, Nanos, u64)>,
}

impl Pulse {
    pub const PERIOD: Nanos = 100_000_000;

    /// `traffic` is any count that grows with it. Gives a stall one beat after its end, if there
    /// has been traffic since it began: an idle proxy may be suspended without harm.
    pub fn beat(&mut self, now: Nanos, traffic: u64) -> Option<(Nanos, Nanos)> {
        let (last, before) = self.last.replace((now, traffic))?;
        let due = last + Self::PERIOD;
        let late = (now.saturating_sub(due) >= MIN_STALL).then_some((due, now, before));
        let (from, to, before) = std::mem::replace(&mut self.suspect, late)?;
        (traffic != before).then_some((from, to))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = 1_000_000;

    #[test]
    fn a_stall_that_many_saw_counts_once() {
        let mut sightings = Sightings::default();
        for (from, to) in [(1100, 3000), (5000, 5400), (1000, 2990), (2000, 3010)] {
            sightings.note(from * MS, to * MS);
        }
        let (time, longest, longest_from) = (2410 * MS, 2010 * MS, 1000 * MS);
        assert_eq!(sightings.take(), Stalls { count: 2, time, longest, longest_from });
        sightings.note(5050 * MS, 5420 * MS);
        assert_eq!(sightings.take(), Stalls::default());
    }

    #[test]
    fn a_late_beat_is_a_stall_only_if_traffic_waited() {
        let stalls = |beats: &[(Nanos, u64)]| {
            let mut pulse = Pulse::default();
            let beats = beats.iter().filter_map(|&(at, traffic)| pulse.beat(at * MS, traffic));
            beats.map(|(from, to)| (from / MS, to / MS)).collect::<Vec<_>>()
        };
        assert_eq!(stalls(&[(0, 1), (100, 2), (2000, 2), (2100, 3), (2200, 4)]), [(200, 2000)]);
        assert_eq!(stalls(&[(0, 1), (100, 2), (2000, 2), (2100, 2), (2200, 4)]), []);
        assert_eq!(stalls(&[(0, 1), (300, 2), (600, 3), (700, 4)]), []);
    }
}
