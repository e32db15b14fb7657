//! What kind of loop each is, and what it would take in batches.

use serde::Serialize;
use sqlhop_capture::loops::{Cycle, MIN_ITERATIONS, Member, is_statement};
use sqlhop_capture::record::{Access, CallKind, Text};

use super::Stakes;
use super::ledger::{LoopSums, Phase};

/// A write of this many rows at a time has been batched already.
const BATCHED_ROWS: u64 = 50;
const BATCH_SIZES: [u64; 3] = [10, 100, 1000];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LoopKind {
    /// One statement, over and over.
    Repeated,
    Cycle,
    /// A query, then one more for each of its rows.
    NPlusOne,
    Cursor,
    /// The same read with the same values.
    SameLookup,
}

/// Where most of a loop's time goes over the asked link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    RoundTrips,
    Commits,
    Client,
    Server,
}

/// Times are seconds on the clock: a loop that four threads share counts a quarter of their sum.
/// In an interactive workload they are sums.
#[derive(Clone, Debug, Serialize)]
pub struct Loop {
    /// The requests of one iteration, with the driver's own.
    pub statements: Vec<Text>,
    pub iterations: u64,
    pub kind: LoopKind,
    /// A short name, such as `INSERT Ledger, row by row`.
    pub title: String,
    pub application: Text,
    /// The query that opened the cursor, or that returned a row for each iteration.
    pub parent: Option<Text>,
    pub rows_per_fetch: Option<f64>,
    pub runs: u64,
    pub round_trips: u64,
    pub commits: u64,
    pub commit_per_row: bool,
    pub connection_per_request: bool,
    pub across_connections: bool,
    /// It writes what it has just read, so batching needs a rewrite and its saving is an upper bound.
    pub needs_rewrite: bool,
    pub recorded_s: f64,
    pub predicted_s: f64,
    /// Its part of the whole slowdown, from 0 to 1.
    pub share: f64,
    pub client_s: f64,
    pub bound_by: Bound,
    pub batched: Vec<Batched>,
}

/// A loop's time in batches of `size` iterations, or of `size` rows for a cursor.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Batched {
    pub size: u64,
    pub time_s: f64,
    /// `None` where today's log flush is not known.
    pub one_transaction_s: Option<f64>,
}

/// A loop while it is being judged. Times are nanoseconds, summed over threads.
pub(super) struct Case<'a> {
    pub id: u32,
    pub cycle: &'a Cycle,
    pub sums: &'a LoopSums,
    pub stakes: &'a Stakes,
    pub iterations: u64,
    pub kind: LoopKind,
}

impl<'a> Case<'a> {
    /// `None` if it is too short to matter, or is no row-by-row work.
    pub fn new(id: u32, cycle: &'a Cycle, sums: &'a LoopSums, stakes: &'a Stakes) -> Option<Self> {
        let mut case = Self { id, cycle, sums, stakes, iterations: 0, kind: LoopKind::Repeated };
        case.iterations = case.statements().map(|(_, phase)| phase.count).min()?;
        let in_bulk = case.statements().any(|(member, phase)| {
            member.access == Access::Write
                && phase.rows_affected >= phase.count.saturating_mul(BATCHED_ROWS)
        });
        let reads = case.statements().all(|(member, _)| member.access == Access::Read);
        let (lead, phase) = case.statements().next()?;
        // ODBC refreshes the row that it has just fetched.
        let browses = |(member, phase): (&Member, Phase)| {
            member.kind == CallKind::CursorFetch
                || member.kind == CallKind::CursorOperation && phase.rows_affected <= phase.rows
        };
        let fetches = lead.kind == CallKind::CursorFetch && case.statements().all(browses);
        case.kind = match case.statements().count() {
            _ if fetches => LoopKind::Cursor,
            _ if reads && cycle.parent.is_some() => LoopKind::NPlusOne,
            1 if reads && phase.repeats * 2 > phase.count => LoopKind::SameLookup,
            1 => LoopKind::Repeated,
            _ => LoopKind::Cycle,
        };
        (case.iterations >= MIN_ITERATIONS && !in_bulk).then_some(case)
    }

    pub fn statements(&self) -> impl Iterator<Item = (&'a Member, Phase)> + use<'a> {
        let phases = &self.sums.phases;
        let members =
            self.cycle.members.iter().enumerate().filter(|(_, member)| is_statement(member.kind));
        members.map(|(i, member)| (member, phases.get(i).copied().unwrap_or_default()))
    }

    pub fn rows_per_fetch(&self) -> Option<f64> {
        let rows = self.statements().map(|(_, phase)| phase.rows).max()?;
        (self.kind == LoopKind::Cursor).then(|| rows as f64 / self.iterations as f64)
    }

    /// How many iterations of the application's own loop a request carries already.
    pub fn calls_per_request(&self) -> f64 {
        self.statements()
            .map(|(_, phase)| phase.calls / phase.count.max(1))
            .min()
            .unwrap_or(1)
            .max(1) as f64
    }

    pub fn needs_rewrite(&self) -> bool {
        let returns = |(member, phase): &(&Member, Phase)| {
            phase.rows + phase.outputs > 0 && member.kind != CallKind::CursorFetch
        };
        let mut after_read = self.statements().skip_while(|statement| !returns(statement)).skip(1);
        after_read.any(|(member, _)| member.access >= Access::Unknown)
    }

    pub fn commit_per_row(&self) -> bool {
        self.sums.commits * 2 > self.iterations
    }

    fn runs(&self) -> f64 {
        self.sums.runs.max(1) as f64
    }

    /// The round trips that batches of `size` spare.
    pub fn trips_spared(&self, size: u64) -> f64 {
        let items =
            self.iterations as f64 * self.rows_per_fetch().unwrap_or(self.calls_per_request());
        let batches = (items / self.runs() / size as f64).ceil().max(1.0) * self.runs();
        (self.sums.all.trips - batches).max(0.0)
    }

    /// The time of `trips` of its round trips. Bytes and the server's work are not in it.
    pub fn time_of(&self, trips: f64) -> f64 {
        let all = &self.sums.all;
        trips * (self.stakes.total_rtt + all.overhead / all.steps)
    }

    /// What one transaction to a run spares, and whether that is all of it.
    pub fn commits_spared(&self) -> (f64, bool) {
        let spared = (self.sums.commits as f64 - self.runs()).max(0.0);
        let flush = (spared * self.stakes.flush.unwrap_or(0.0)).min(self.sums.all.server);
        (
            (flush + spared * self.stakes.added_commit).max(0.0),
            spared == 0.0 || self.stakes.flush.is_some(),
        )
    }

    pub fn describe(&self) -> Loop {
        let (all, sums) = (&self.sums.all, self.sums);
        let on_clock = |time: f64| time.max(0.0) * self.stakes.weight(all) / 1e9;
        let (commits, known) = self.commits_spared();
        let batched = |size| {
            let time = all.predicted - self.time_of(self.trips_spared(size));
            Batched {
                size,
                time_s: on_clock(time),
                one_transaction_s: known.then(|| on_clock(time - commits)),
            }
        };
        let network = self.time_of(all.trips);
        let server = all.predicted - network - commits - all.client;
        let parts = [
            (Bound::Server, server),
            (Bound::Client, all.client),
            (Bound::Commits, commits),
            (Bound::RoundTrips, network),
        ];
        let lead = &self.cycle.members[0];
        Loop {
            statements: self.cycle.members.iter().map(|member| member.pattern.clone()).collect(),
            iterations: self.iterations,
            kind: self.kind,
            title: self.title(),
            application: sums.application.clone(),
            parent: match self.kind {
                _ if lead.kind == CallKind::CursorFetch => {
                    Some(lead.subject.clone()).filter(|query| !query.is_empty())
                }
                _ => self.cycle.parent.clone(),
            },
            rows_per_fetch: self.rows_per_fetch(),
            runs: sums.runs.max(1),
            round_trips: all.trips as u64,
            commits: sums.commits,
            commit_per_row: self.commit_per_row(),
            connection_per_request: sums.fresh * 2 > self.iterations,
            across_connections: sums.handovers * 4 > self.iterations,
            needs_rewrite: self.needs_rewrite(),
            recorded_s: on_clock(all.recorded),
            predicted_s: on_clock(all.predicted),
            share: self.stakes.share(all),
            client_s: on_clock(all.client),
            bound_by: parts
                .into_iter()
                .max_by(|a, b| a.1.total_cmp(&b.1))
                .map_or(Bound::RoundTrips, |part| part.0),
            batched: BATCH_SIZES.map(batched).into(),
        }
    }

    pub fn title(&self) -> String {
        let lead = &self.cycle.members[0];
        match (self.kind, self.statements().count()) {
            (LoopKind::Cursor, _) => {
                let rows = self.rows_per_fetch().unwrap_or(0.0).round().max(1.0);
                let on = if lead.table.is_empty() {
                    String::new()
                } else {
                    format!(" on {}", lead.table)
                };
                format!("cursor{on}, {rows} row{} a fetch", if rows == 1.0 { "" } else { "s" })
            }
            _ if self.calls_per_request() > 1.0 => {
                format!("{}, {} calls a request", name(lead), self.calls_per_request())
            }
            (LoopKind::NPlusOne, _) => format!("{}, once per row (N+1)", name(lead)),
            (LoopKind::SameLookup, _) => format!("{}, same values", name(lead)),
            (_, 1) => format!("{}, row by row", name(lead)),
            (_, n) => format!("{} and {} more, row by row", name(lead), n - 1),
        }
    }
}

/// A statement's verb and table, or a procedure's name.
pub(super) fn name(member: &Member) -> String {
    if let Some(procedure) = member.pattern.strip_prefix('<') {
        return procedure.trim_end_matches('>').to_owned();
    }
    if member.table.is_empty() {
        return member.pattern.chars().take(24).collect();
    }
    let verb = member.pattern.split_whitespace().next().unwrap_or_default();
    format!("{} {}", verb.chars().take(12).collect::<String>().to_uppercase(), member.table)
}
