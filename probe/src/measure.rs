//! The probe's conversation with the server.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use super::latency::median;
use super::throughput::best_of_few;
use super::{Commit, Findings, Latency, Machine, PARALLEL, ServerSpeed, Throughput, Warning};
use crate::driver::Argument::{Int, Text};
use crate::driver::{DIGITS, WIDE_ROW, wide_rows_sql};
use crate::driver::{Error, Session, Table, Target, in_parallel};

/// Samples are taken back to back in bursts of this many, as a chatty job sends them.
const BURST: usize = 20;
/// A quick stage ends after this long, or at its most bursts.
const STAGE: Duration = Duration::from_secs(3);
const LEAST_BURSTS: usize = 2;
const MOST_BURSTS: usize = 50;
/// Over a long run, a burst of queries starts this often, and every tenth brings one of commits.
const PACE: Duration = Duration::from_secs(1);
/// A timed loop runs for at least this long, and for many round trips.
const LOOP_SECONDS: f64 = 0.2;
const MAX_ITERATIONS: u32 = 50_000_000;
const JOIN_ROWS: u32 = 1_000_000;
/// Reading rows took this share of the machine's processors, so they were the limit.
const SATURATED: f64 = 0.75;

/// What a probe may do beyond its quick, read-only stages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub allow_writes: bool,
    /// Goes on sampling round trips and commits for this long.
    pub duration: Duration,
}

/// `stage` is told what is being measured. A stop during [`Options::duration`] keeps the samples.
pub fn run(target: &Target, options: Options, stage: &dyn Fn(&str)) -> Result<Findings, Error> {
    stage("logging in");
    let mut warnings = Vec::new();
    let mut session = target.connect()?;
    let mut found = Findings {
        version: session.version()?,
        database: session.texts("SELECT DB_NAME()")?.pop().unwrap_or_default(),
        redirected: session.redirected(),
        ..Findings::default()
    };

    stage("round trips");
    let mut trips = Vec::new();
    quick_stage(|| round_trips(&mut session, &mut trips))?;
    let rtt = median(&trips);

    stage("payload sizes, on one connection and on eight");
    let mut pool = (0..PARALLEL).map(|_| target.connect()).collect::<Result<Vec<_>, _>>()?;
    found.login = Latency::of(&pool.iter().map(|s| s.login_time.as_secs_f64()).collect::<Vec<_>>());
    found.throughput =
        optional("payload sizes", throughput(&mut pool, rtt, &mut warnings), &mut warnings)?;
    drop(pool);

    stage("the server's speed");
    found.speed = server_speed(&mut session, rtt, &mut warnings)?;

    stage("this machine");
    found.machine = Machine::measure()?;

    let mut commits = None;
    if options.allow_writes {
        stage("commits");
        commits = optional("commit latency", Commits::start(target), &mut warnings)?;
        warnings.extend(commits.as_ref().and_then(|_| hidden_flush(&mut session, &found.database)));
    }

    if !options.duration.is_zero() {
        stage("latency over time; Ctrl-C ends it early");
        let quick = std::mem::take(&mut trips);
        let start = Instant::now();
        match watch(target, &mut session, &mut trips, commits.as_mut(), start + options.duration) {
            Ok(()) | Err(Error::Stopped) => {}
            Err(error) => warnings.push(Warning::EndedEarly(error.to_string())),
        }
        found.watched = Some(start.elapsed().as_secs_f64());
        if trips.len() < 2 * BURST {
            trips.splice(..0, quick);
        }
    }
    found.rtt = Latency::of(&trips);
    found.commit = commits.map(|c| Commit::of(&c.committed, &c.uncommitted));
    found.warnings = warnings;
    found.add_warnings();
    Ok(found)
}

/// A part that the server refuses costs that part only.
fn optional<T>(
    part: &'static str,
    result: Result<T, Error>,
    warnings: &mut Vec<Warning>,
) -> Result<Option<T>, Error> {
    match result {
        Err(error @ (Error::Server { .. } | Error::WrongAnswer { .. })) => {
            warnings.push(Warning::Unmeasured { part, cause: error.to_string() });
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn quick_stage(mut burst: impl FnMut() -> Result<(), Error>) -> Result<(), Error> {
    let end = Instant::now() + STAGE;
    (0..MOST_BURSTS)
        .take_while(|&n| n < LEAST_BURSTS || Instant::now() < end)
        .try_for_each(|_| burst())
}

fn round_trips(session: &mut Session, samples: &mut Vec<f64>) -> Result<(), Error> {
    for _ in 0..BURST {
        samples.push(session.batch("SELECT 1")?.time.as_secs_f64());
    }
    Ok(())
}

fn watch(
    target: &Target,
    session: &mut Session,
    trips: &mut Vec<f64>,
    mut commits: Option<&mut Commits>,
    end: Instant,
) -> Result<(), Error> {
    for burst in (0u64..).take_while(|_| Instant::now() < end) {
        let next = Instant::now() + PACE;
        round_trips(session, trips)?;
        if let Some(commits) = commits.as_mut().filter(|_| burst % 10 == 0) {
            commits.burst()?;
        }
        target.pause_until(next.min(end))?;
    }
    Ok(())
}

fn throughput(
    pool: &mut [Session],
    rtt: f64,
    warnings: &mut Vec<Warning>,
) -> Result<Throughput, Error> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from).min(pool.len());
    let busy =
        |pool: &[Session]| pool.iter().map(|session| session.busy.as_secs_f64()).sum::<f64>();
    let mut load = 0.0;
    let mut found = Throughput::measure(rtt, |count, bytes| {
        let before = busy(pool);
        let seconds = fetch(&mut pool[..count as usize], bytes)?;
        if count == PARALLEL {
            load = (busy(pool) - before) / (seconds * cores as f64);
        }
        Ok::<_, Error>(seconds)
    })?;
    if load > SATURATED && found.capacity.bandwidth.take().is_some() {
        warnings.push(Warning::BusyClient);
    }
    Ok(found)
}

/// The seconds from the first request to the last byte.
fn fetch(sessions: &mut [Session], bytes: u64) -> Result<f64, Error> {
    let ready = Barrier::new(sessions.len());
    let times = in_parallel(sessions, |session| {
        ready.wait();
        let start = Instant::now();
        let answer = session.call(&wide_rows_sql(bytes / WIDE_ROW), &[])?;
        Error::unless_rows(answer.rows, bytes / WIDE_ROW)?;
        Ok((start, start + answer.time))
    })?;
    let ends = times.iter().map(|t| t.0).min().zip(times.iter().map(|t| t.1).max());
    Ok(ends.map_or(0.0, |(start, end)| (end - start).as_secs_f64()))
}

fn server_speed(
    session: &mut Session,
    rtt: f64,
    warnings: &mut Vec<Warning>,
) -> Result<ServerSpeed, Error> {
    let plain = optional("the T-SQL loop", iteration(session, rtt, "SET @t = @u"), warnings)?;
    let timed = optional(
        "the server's clock",
        iteration(session, rtt, "SET @t = SYSDATETIME()"),
        warnings,
    )?;
    // The filter uses every input, so that no optimiser can count the rows without making them.
    let join = format!(
        "{DIGITS} SELECT COUNT(*) FROM d a CROSS JOIN d b CROSS JOIN d c CROSS JOIN d e \
         CROSS JOIN d f CROSS JOIN d g WHERE (a.n + b.n + c.n + e.n + f.n + g.n) % 7 = 3 \
         OPTION (MAXDOP 1)"
    );
    let join = best_of_few(|| session.batch(&join).map(|answer| answer.time.as_secs_f64() - rtt));
    let join = optional("the join", join, warnings)?.filter(|&seconds| seconds > 0.0);
    Ok(ServerSpeed {
        iteration: plain,
        clock_read: timed.zip(plain).map(|(timed, plain)| (timed - plain).max(0.0)),
        join_row: join.map(|seconds| seconds / f64::from(JOIN_ROWS)),
    })
}

/// The seconds of one turn of a loop. It runs inside `sp_executesql`, where NOCOUNT keeps the
/// server from sending a token for every statement.
fn iteration(session: &mut Session, rtt: f64, statement: &str) -> Result<f64, Error> {
    let mut time = |turns: u32| {
        let sql = format!(
            "SET NOCOUNT ON; DECLARE @i int = 0; DECLARE @t datetime2; DECLARE @u datetime2; \
             WHILE @i < {turns} BEGIN {statement}; SET @i = @i + 1; END; SET NOCOUNT OFF;"
        );
        session.call(&sql, &[]).map(|answer| answer.time.as_secs_f64() - rtt)
    };
    let mut turns = 1000;
    while time(turns)? < LOOP_SECONDS.max(4.0 * rtt) && turns < MAX_ITERATIONS {
        turns *= 2;
    }
    Ok(best_of_few(|| time(turns))?.max(0.0) / f64::from(turns))
}

/// Why commits in this database would not wait for the log, if they would not.
fn hidden_flush(session: &mut Session, database: &str) -> Option<Warning> {
    if database.eq_ignore_ascii_case("tempdb") {
        return Some(Warning::Tempdb);
    }
    let sql = "SELECT delayed_durability_desc FROM sys.databases WHERE name = DB_NAME()";
    match session.texts(sql).ok().and_then(|mut rows| rows.pop()).as_deref() {
        Some("FORCED") => Some(Warning::DelayedDurability),
        Some("ALLOWED") => Some(Warning::DelayedDurabilityAllowed),
        Some(_) => None,
        None => Some(Warning::DurabilityUnknown),
    }
}

struct Commits {
    // Declared before the table, so that its transaction has ended when the table is removed.
    session: Session,
    table: Table,
    rows: u32,
    committed: Vec<f64>,
    uncommitted: Vec<f64>,
}

impl Commits {
    fn start(target: &Target) -> Result<Self, Error> {
        let (session, table) = (target.connect()?, Table::create(target, "probe")?);
        let mut commits =
            Self { session, table, rows: 0, committed: Vec::new(), uncommitted: Vec::new() };
        quick_stage(|| commits.burst())?;
        Ok(commits)
    }

    /// The two kinds take turns, so that a drifting round trip is the same in both.
    fn burst(&mut self) -> Result<(), Error> {
        let committed = self.inserts()?;
        self.session.batch("BEGIN TRANSACTION")?;
        let uncommitted = self.inserts()?;
        self.session.batch("COMMIT TRANSACTION")?;
        self.committed.extend(committed);
        self.uncommitted.extend(uncommitted);
        Ok(())
    }

    fn inserts(&mut self) -> Result<Vec<f64>, Error> {
        let sql = format!("INSERT INTO {} (id, parent, name) VALUES (@P1, @P2, @P3)", self.table);
        let insert = |_| {
            self.rows += 1;
            let answer =
                self.session.call(&sql, &[Int(self.rows as i32), Int(0), Text("a row")])?;
            Ok(answer.time.as_secs_f64())
        };
        (0..BURST).map(insert).collect()
    }
}
