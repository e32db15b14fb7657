//! The diagnosis: which loops are to blame, and what to do about them.

mod driver;
mod fixes;
mod ledger;
mod loops;

use serde::Serialize;
use sqlhop_capture::loops::Cycle;

use fixes::Target;
pub use fixes::{Certainty, Fix, Needs};
pub use ledger::Ledger;
use ledger::{HABITS, Habit, Sums};
use loops::Case;
pub use loops::{Batched, Bound, Loop, LoopKind};

use crate::simulate::Relief;

const MAX_FIXES: usize = 10;
/// A fix that saves less than this share of the time is not worth a line.
const WORTHWHILE: f64 = 0.005;

/// The whole workload's figures over the link that is diagnosed, in nanoseconds.
pub struct Stakes {
    /// Its time is the sum of its actions, and not the time to the finish.
    pub interactive: bool,
    /// One thing happens at a time, so savings simply add up.
    pub serial: bool,
    pub recorded: f64,
    pub predicted: f64,
    pub beside: Option<f64>,
    pub total_rtt: f64,
    pub added_commit: f64,
    pub flush: Option<f64>,
}

impl Stakes {
    /// Turns time summed over threads into the time that people wait for.
    fn weight(&self, sums: &Sums) -> f64 {
        if self.interactive || sums.steps == 0.0 {
            return 1.0;
        }
        // Threads overlap more on a slow link than they did in the recording.
        let whole_job = self.predicted / sums.predicted.max(1.0);
        (sums.weight / sums.steps).min(whole_job)
    }

    fn share(&self, sums: &Sums) -> f64 {
        let (part, whole) = (sums.predicted - sums.recorded, self.predicted - self.recorded);
        if whole.abs() > 1.0 { (part * self.weight(sums) / whole).clamp(0.0, 1.0) } else { 0.0 }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    /// The largest share of the slowdown first.
    pub loops: Vec<Loop>,
    /// In the order to make them.
    pub fixes: Vec<Fix>,
    pub driver_trips: Vec<DriverTrips>,
    /// The time with the application moved next to the database, and nothing else changed.
    pub beside_s: Option<f64>,
    /// Whether the savings are those of the slowest chain, and not a share among threads.
    pub exact: bool,
    predicted_s: f64,
}

/// Round trips that the driver makes by itself. Those inside a loop count there as well.
#[derive(Clone, Debug, Serialize)]
pub struct DriverTrips {
    pub what: &'static str,
    pub round_trips: u64,
    pub adds_s: f64,
}

impl Ledger {
    pub fn diagnose(&self, cycles: &[Cycle], stakes: &Stakes) -> Diagnosis {
        let tallies = cycles.iter().zip(&self.loops).zip(0..);
        let cases: Vec<Case> =
            tallies.filter_map(|((cycle, sums), id)| Case::new(id, cycle, sums, stakes)).collect();
        let mut loops: Vec<Loop> = cases.iter().map(Case::describe).collect();
        loops.sort_by(|a, b| {
            b.share.total_cmp(&a.share).then(b.predicted_s.total_cmp(&a.predicted_s))
        });

        let predicted_s = stakes.predicted / 1e9;
        let mut fixes: Vec<Fix> = cases.iter().flat_map(fixes::for_loop).collect();
        let mut churn: Vec<_> = self.churn.iter().collect();
        churn.sort_by_key(|churn| churn.0.as_str());
        fixes.extend(
            churn.into_iter().filter_map(|(name, churn)| fixes::for_churn(name, churn, stakes)),
        );
        fixes.extend(fixes::for_mars(&self.mars, stakes));
        fixes.retain(|fix| {
            fix.saves_s > predicted_s * WORTHWHILE || fix.certainty == Certainty::LowerBound
        });
        fixes.sort_by(|a, b| b.saves_s.total_cmp(&a.saves_s));
        fixes.truncate(MAX_FIXES);
        let mut left = predicted_s;
        for fix in &mut fixes {
            fix.saves_s = fix.saves_s.min(left);
            left -= fix.saves_s;
            fix.leaves_s = left;
        }

        let habits = HABITS.iter().zip(&self.habits).filter(|(_, sums)| sums.trips > 0.0);
        let habit = |(habit, sums): (&Habit, &Sums)| DriverTrips {
            what: match habit {
                Habit::Prepare => "prepare and unprepare",
                Habit::Describe => "describing parameters and types",
                Habit::PoolCheck => "pool checks",
                Habit::Settings => "SET and USE",
                Habit::Attention => "attentions with nothing to cancel",
            },
            round_trips: sums.trips as u64,
            adds_s: (sums.predicted - sums.recorded) * stakes.weight(sums) / 1e9,
        };
        let uncertain = |fix: &Fix| matches!(fix.target, Target::Mars) || !stakes.serial;
        Diagnosis {
            exact: stakes.interactive || !fixes.iter().any(uncertain),
            loops,
            fixes,
            driver_trips: habits.map(habit).collect(),
            beside_s: stakes.beside.map(|beside| beside / 1e9),
            predicted_s,
        }
    }
}

impl Diagnosis {
    /// For each fix, what it and those before it take off the steps.
    pub(crate) fn reliefs(&self) -> Vec<Relief> {
        let mut relief = Relief::default();
        let with = |fix: &Fix| {
            match &fix.target {
                Target::Loop(id, each) => *relief.loops.entry(*id).or_default() += each,
                Target::Logins(application, each) => {
                    relief.logins.insert(application.clone(), *each);
                }
                Target::Mars => relief.mars_off = true,
            }
            relief.clone()
        };
        self.fixes.iter().map(with).collect()
    }

    /// Takes the simulated time after each of [`Self::reliefs`].
    pub(crate) fn calibrate(&mut self, leaves_s: impl Iterator<Item = f64>) {
        let mut left = self.predicted_s;
        for (fix, leaves_s) in self.fixes.iter_mut().zip(leaves_s) {
            let saves_s = (left - leaves_s).max(0.0);
            if fix.saves_s > 0.0 {
                fix.saves_per_ms_s *= saves_s / fix.saves_s;
            }
            left -= saves_s;
            (fix.saves_s, fix.leaves_s) = (saves_s, left);
        }
        self.exact = true;
    }
}
