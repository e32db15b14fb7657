//! What to change, and what each change wins.

use serde::Serialize;
use sqlhop_capture::record::Text;

use super::case::{Case, Saving};
use super::catalogue::{self, Advice, Needs, Problem};
use super::framework::Framework;
use super::ledger::{Account, Sums};
use super::stakes::Stakes;

/// An application that opens fewer short-lived connections than this needs no pool.
const MIN_SHORT_LIVED: u64 = 10;

#[derive(Clone, Debug, Serialize)]
pub struct Fix {
    pub title: String,
    pub application: Text,
    /// What the advice is for.
    pub framework: Framework,
    /// The loop that it is about, and where in the code that is.
    pub loop_id: Option<u32>,
    pub tag: Option<Text>,
    #[serde(flatten)]
    pub advice: Advice,
    /// Other ways, which ask more or risk more.
    pub alternatives: Vec<Advice>,
    /// The round trips of the work that it is about, and the time that the link adds to them.
    pub round_trips: u64,
    pub adds_s: f64,
    pub saves_trips: u64,
    pub saves_s: f64,
    /// The part of the saving that is not the link's: it would be won today too.
    pub saves_today_s: f64,
    /// The time left with this fix and those before it.
    pub leaves_s: f64,
    pub certainty: Certainty,
    /// What each further millisecond of round trip adds to the saving.
    pub saves_per_ms_s: f64,
    #[serde(skip)]
    pub(super) target: Target,
}

impl std::ops::Deref for Fix {
    type Target = Advice;

    fn deref(&self) -> &Advice {
        &self.advice
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    Estimate,
    /// The rewrite may not remove every round trip.
    UpperBound,
    /// Today's log flush is not known, and would be saved as well.
    LowerBound,
}

/// The steps that a fix shortens, and by how many nanoseconds each.
#[derive(Clone, Debug)]
pub(super) enum Target {
    Loop(u32, f64),
    Logins(f64),
    Mars,
}

/// Whom the advice is for.
#[derive(Clone, Copy)]
pub(super) struct Adviser<'a> {
    pub account: &'a Account,
    pub framework: Framework,
    pub stakes: &'a Stakes,
}

impl Adviser<'_> {
    /// A fix that takes `saving` off the steps in `sums`. `size` is that of its batch or pool.
    fn fix(
        &self,
        title: String,
        (problem, size): (Problem, u64),
        sums: &Sums,
        saving: Saving,
        target: Target,
    ) -> Option<Fix> {
        let on_clock = |time: f64| self.stakes.on_clock(time, sums);
        let remedies = catalogue::remedies(self.framework, problem);
        let mut advice = remedies.into_iter().map(|remedy| remedy.advice(size));
        let first = advice.next()?;
        let saves = saving.time.clamp(0.0, sums.predicted.max(0.0));
        let of_link = sums.added().max(0.0) * (saving.trips / sums.trips.max(1.0)).min(1.0);
        Some(Fix {
            title,
            application: self.account.application.clone(),
            framework: self.framework,
            loop_id: None,
            tag: None,
            certainty: if first.needs == Needs::Rewrite {
                Certainty::UpperBound
            } else {
                Certainty::Estimate
            },
            advice: first,
            alternatives: advice.collect(),
            round_trips: sums.trips as u64,
            adds_s: on_clock(sums.added()),
            saves_trips: saving.trips as u64,
            saves_s: on_clock(saves),
            saves_today_s: on_clock((saves - of_link).max(0.0)),
            leaves_s: 0.0,
            saves_per_ms_s: on_clock(saving.trips * 1e6),
            target,
        })
    }

    pub fn for_logins(&self) -> Option<Fix> {
        let logins = &self.account.logins;
        // A pool still opens a connection for each thread.
        let spared = (1.0 - 1.0 / logins.weight).max(0.0);
        let saving = Saving { trips: logins.trips * spared, time: logins.predicted * spared };
        let target = Target::Logins(saving.time / logins.steps);
        self.fix("a connection per request".into(), (Problem::Pooling, 0), logins, saving, target)
            .filter(|_| self.account.short_lived >= MIN_SHORT_LIVED)
    }

    pub fn for_mars(&self) -> Option<Fix> {
        let mars = &self.account.mars;
        let saving = Saving { trips: mars.trips, time: mars.trips * self.stakes.total_rtt };
        self.fix("large messages under MARS".into(), (Problem::Mars, 0), mars, saving, Target::Mars)
            .filter(|_| mars.trips > 0.0)
    }
}

/// Fewer round trips, and fewer commits where that remedy leaves them.
pub(super) fn for_loop(case: &Case<'_>) -> Vec<Fix> {
    let (all, problem) = (&case.sums.all, case.problem());
    let Some(&remedy) = catalogue::remedies(case.framework, problem).first() else {
        return Vec::new();
    };
    let adviser = Adviser { account: case.account, framework: case.framework, stakes: case.stakes };
    let fix = |title, problem, size, saving: Saving| {
        let target = Target::Loop(case.id, saving.time.min(all.predicted) / all.steps);
        let fix = adviser.fix(title, (problem, size), all, saving, target)?;
        Some(Fix { loop_id: Some(case.id), tag: case.parent_tag().or(case.tag()), ..fix })
    };
    let mut trips = fix(case.title(), problem, case.batch_size(remedy), case.saving(remedy));
    let mut commits = None;
    if case.commit_per_row() && !remedy.commits_once() {
        let (time, known) = case.commits_spared();
        let title = format!("{}, a commit per row", case.chief().name());
        let added = case.sums.commits as f64 * case.stakes.added_commit;
        commits =
            fix(title, Problem::CommitPerRow, 0, Saving { trips: 0.0, time }).map(|fix| Fix {
                round_trips: 0,
                adds_s: case.stakes.on_clock(added, all),
                saves_today_s: case.stakes.on_clock((time - added).max(0.0), all),
                certainty: if known { Certainty::Estimate } else { Certainty::LowerBound },
                ..fix
            });
    } else if let Some(Fix { advice, .. }) = trips.as_mut().filter(|_| case.commit_per_row())
        && advice.needs == Needs::Setting
    {
        advice.needs = Needs::Code;
        advice.how += " Commit once, after the loop: no batch reaches across a commit.";
    }
    trips.into_iter().chain(commits).collect()
}
