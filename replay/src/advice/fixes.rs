//! What to change, and what each change wins.

use serde::Serialize;
use sqlhop_capture::record::{Access, Text};

use super::Stakes;
use super::driver::Driver;
use super::ledger::{Churn, Sums};
use super::loops::{Case, LoopKind, name};

const BATCH: u64 = 100;
/// An application that opens fewer short-lived connections than this needs no pool.
const MIN_CHURN: u64 = 10;

/// How much work a fix is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Needs {
    Setting,
    Code,
    Rewrite,
}

impl Needs {
    pub fn name(self) -> &'static str {
        match self {
            Self::Setting => "setting",
            Self::Code => "code",
            Self::Rewrite => "rewrite",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Fix {
    pub title: String,
    /// In a few words, and then as a sentence for the driver that was seen.
    pub remedy: String,
    pub how: &'static str,
    pub needs: Needs,
    /// The round trips of the work that it is about, and the time that the link adds to them.
    pub round_trips: u64,
    pub adds_s: f64,
    pub saves_s: f64,
    /// The time left with this fix and those before it.
    pub leaves_s: f64,
    pub certainty: Certainty,
    /// What each further millisecond of round trip adds to the saving.
    pub saves_per_ms_s: f64,
    #[serde(skip)]
    pub(super) target: Target,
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
    Logins(Text, f64),
    Mars,
}

impl Fix {
    /// It takes `saves` nanoseconds, of which `spared` round trips, off the steps in `sums`.
    fn new(
        title: String,
        sums: &Sums,
        stakes: &Stakes,
        (saves, spared): (f64, f64),
        target: Target,
    ) -> Self {
        let weight = stakes.weight(sums) / 1e9;
        Self {
            title,
            remedy: String::new(),
            how: "",
            needs: Needs::Code,
            round_trips: sums.trips as u64,
            adds_s: (sums.predicted - sums.recorded) * weight,
            saves_s: saves.clamp(0.0, sums.predicted.max(0.0)) * weight,
            leaves_s: 0.0,
            certainty: Certainty::Estimate,
            saves_per_ms_s: spared * 1e6 * weight,
            target,
        }
    }

    fn by(self, remedy: impl Into<String>, how: &'static str, needs: Needs) -> Self {
        Self { remedy: remedy.into(), how, needs, ..self }
    }
}

pub(super) fn for_loop(case: &Case) -> impl Iterator<Item = Fix> {
    [Some(fewer_trips(case)), case.commit_per_row().then(|| fewer_commits(case))]
        .into_iter()
        .flatten()
}

fn fewer_trips(case: &Case) -> Fix {
    let (all, driver) = (&case.sums.all, case.sums.driver);
    let fix = |saves: f64, spared| {
        Fix::new(
            case.title(),
            all,
            case.stakes,
            (saves, spared),
            Target::Loop(case.id, saves / all.steps),
        )
    };
    let batches = |size| fix(case.time_of(case.trips_spared(size)), case.trips_spared(size));
    let reads = case.statements().all(|(member, _)| member.access == Access::Read);
    let inserts = case.statements().all(|(member, _)| name(member).starts_with("INSERT "));
    let in_batches = format!("batches of {BATCH}");
    match case.kind {
        LoopKind::Cursor => {
            let size = if case.rows_per_fetch().is_some_and(|rows| rows <= 20.0) {
                BATCH
            } else {
                10 * BATCH
            };
            batches(size).by(format!("{size} rows a fetch"), driver.fetch_size(), Needs::Setting)
        }
        _ if case.calls_per_request() > 1.0 => batches(BATCH).by(
            in_batches,
            "It sends small batches already: make them larger.",
            Needs::Code,
        ),
        LoopKind::NPlusOne => {
            batches(BATCH).by("eager loading", driver.eager_loading(), Needs::Code)
        }
        LoopKind::SameLookup => {
            let spared = all.trips * case.sums.repeats.steps / case.iterations as f64;
            let spared = spared.min(all.trips - 1.0);
            let saves = case.time_of(spared) + case.sums.repeats.server;
            fix(saves, spared).by(
                "cache the result",
                "Read it once and keep the result in the application.",
                Needs::Code,
            )
        }
        _ if case.needs_rewrite() => {
            let how = "Each write needs a value that was just read. Do both in one statement or procedure \
                       (OUTPUT or MERGE over a table-valued parameter), or take keys from a sequence in advance.";
            Fix {
                certainty: Certainty::UpperBound,
                ..batches(BATCH).by(in_batches, how, Needs::Rewrite)
            }
        }
        _ if reads => {
            let how = "Ask for many keys at once, with IN or a join to a table-valued parameter.";
            batches(BATCH).by(in_batches, how, Needs::Code)
        }
        _ if inserts => batches(BATCH).by(in_batches, driver.batch_inserts(), Needs::Code),
        _ => batches(BATCH).by(in_batches, driver.batch_calls(), Needs::Code),
    }
}

fn fewer_commits(case: &Case) -> Fix {
    let (all, (saves, known)) = (&case.sums.all, case.commits_spared());
    let title = format!("{}, a commit per row", name(&case.cycle.members[0]));
    let how = "Put one transaction around the loop, or commit every few thousand rows. Batching round \
               trips alone leaves a log flush for every row.";
    let fix =
        Fix::new(title, all, case.stakes, (saves, 0.0), Target::Loop(case.id, saves / all.steps));
    Fix {
        round_trips: 0,
        adds_s: case.sums.commits as f64 * case.stakes.added_commit * case.stakes.weight(all) / 1e9,
        certainty: if known { Certainty::Estimate } else { Certainty::LowerBound },
        ..fix.by("one transaction", how, Needs::Code)
    }
}

pub(super) fn for_churn(application: &Text, churn: &Churn, stakes: &Stakes) -> Option<Fix> {
    let logins = &churn.logins;
    // A pool still opens a connection for each thread.
    let spared = (1.0 - 1.0 / logins.weight).max(0.0);
    let saves = logins.predicted * spared;
    let target = Target::Logins(application.clone(), saves / logins.steps);
    let fix = Fix::new(
        "a connection per request".into(),
        logins,
        stakes,
        (saves, logins.trips * spared),
        target,
    );
    let needs = if matches!(churn.driver, Driver::SqlClient | Driver::Odbc) {
        Needs::Setting
    } else {
        Needs::Code
    };
    (churn.connections >= MIN_CHURN).then(|| fix.by("pooling", churn.driver.pooling(), needs))
}

pub(super) fn for_mars(mars: &Sums, stakes: &Stakes) -> Option<Fix> {
    let how = "MARS lets four packets through in a round trip. Set MultipleActiveResultSets=False \
               (MARS_Connection=No in ODBC), or raise the packet size.";
    let saves = (mars.trips * stakes.total_rtt, mars.trips);
    let fix = Fix::new("large messages under MARS".into(), mars, stakes, saves, Target::Mars);
    (mars.trips > 0.0).then(|| fix.by("MARS off", how, Needs::Setting))
}
