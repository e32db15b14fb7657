//! Ranks a workload's loops and fixes.

use serde::Serialize;
use sqlhop_capture::loops::Cycle;
use sqlhop_capture::record::Text;

use super::case::Case;
use super::catalogue::{self, Problem};
use super::fixes::{self, Adviser, Certainty, Fix, Target};
use super::framework::Framework;
use super::ledger::Ledger;
use super::loops::Loop;
use super::overhead::{self, DriverTrips};
use super::stakes::Stakes;
use crate::simulate::Relief;

const MAX_FIXES: usize = 10;
/// A fix that saves less than this share of the time is not worth a line.
const WORTHWHILE: f64 = 0.005;

#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    /// The largest share of the slowdown first.
    pub loops: Vec<Loop>,
    /// In the order to make them.
    pub fixes: Vec<Fix>,
    pub driver_trips: Vec<DriverTrips>,
    pub frameworks: Vec<Written>,
    /// The time with the application moved next to the database, and nothing else changed.
    pub beside_s: Option<f64>,
    /// Whether the savings are those of the slowest chain, and not a share among threads.
    pub exact: bool,
    predicted_s: f64,
}

/// What an application is written with.
#[derive(Clone, Debug, Serialize)]
pub struct Written {
    pub application: Text,
    pub framework: Framework,
    /// The user said so. Otherwise it only looks like it.
    pub told: bool,
    /// How to have its statements say where they come from, if it has loops and none does.
    pub how_to_tag: Option<String>,
}

impl Ledger {
    pub fn diagnose(&self, cycles: &[Cycle], stakes: &Stakes) -> Diagnosis {
        let tallies = cycles.iter().zip(&self.loops).zip(0..);
        let cases: Vec<Case<'_>> =
            tallies.filter_map(|(each, id)| Case::new(id, each, self, stakes)).collect();
        let mut found = Diagnosis {
            loops: cases.iter().map(|case| Loop::new(case, &self.all)).collect(),
            fixes: cases.iter().flat_map(fixes::for_loop).collect(),
            beside_s: stakes.beside.map(|beside| beside / 1e9),
            predicted_s: stakes.predicted / 1e9,
            ..Diagnosis::default()
        };
        found.loops.sort_by(|a, b| {
            b.share.total_cmp(&a.share).then(b.predicted_s.total_cmp(&a.predicted_s))
        });
        for account in &self.accounts {
            let own = || cases.iter().filter(|case| std::ptr::eq(case.account, account));
            let busiest = own().max_by(|a, b| a.sums.all.trips.total_cmp(&b.sums.all.trips));
            let framework = (self.told.or(busiest.map(|case| case.framework)))
                .unwrap_or_else(|| account.evidence.framework(std::iter::empty()));
            let adviser = Adviser { account, framework, stakes };
            found.fixes.extend([adviser.for_logins(), adviser.for_mars()].into_iter().flatten());
            found.driver_trips.extend(overhead::list(account, framework, stakes));
            let untagged = busiest.is_some() && own().all(|case| case.tag().is_none());
            let tagging = catalogue::remedies(framework, Problem::Tags).first().copied();
            found.frameworks.push(Written {
                application: account.application.clone(),
                framework,
                told: self.told.is_some(),
                how_to_tag: tagging.filter(|_| untagged).map(|remedy| remedy.advice(0).how),
            });
        }
        found.rank();
        let uncertain = |fix: &Fix| matches!(fix.target, Target::Mars) || !stakes.serial;
        found.exact = stakes.interactive || !found.fixes.iter().any(uncertain);
        found
    }
}

impl Diagnosis {
    fn rank(&mut self) {
        let least = self.predicted_s * WORTHWHILE;
        self.fixes.retain(|fix| fix.saves_s > least || fix.certainty == Certainty::LowerBound);
        self.fixes.sort_by(|a, b| b.saves_s.total_cmp(&a.saves_s));
        self.fixes.truncate(MAX_FIXES);
        let mut left = self.predicted_s;
        for fix in &mut self.fixes {
            fix.saves_s = fix.saves_s.min(left);
            left -= fix.saves_s;
            fix.leaves_s = left;
        }
    }

    /// For each fix, what it and those before it take off the steps.
    pub(crate) fn reliefs(&self) -> Vec<Relief> {
        let mut relief = Relief::default();
        let with = |fix: &Fix| {
            match &fix.target {
                Target::Loop(id, each) => *relief.loops.entry(*id).or_default() += each,
                Target::Logins(each) => drop(relief.logins.insert(fix.application.clone(), *each)),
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
                fix.saves_today_s *= (saves_s / fix.saves_s).min(1.0);
            }
            left -= saves_s;
            (fix.saves_s, fix.leaves_s) = (saves_s, left);
        }
        self.exact = true;
    }
}
