//! Inserts five ways, with a fast and a slow log.

use std::time::Duration;

use sqlhop_capture::record::{LinkSettings, Nanos, seconds};
use sqlhop_link::figures::duration;

use super::{MICROSECOND, MILLISECOND, link};
use crate::DemoError;
use crate::bench::{Bench, Job};
use crate::outcome::{Cell, Outcome, delay, effect};
use crate::workloads::Table;
use crate::workloads::inserts::{Method, ROWS_A_STATEMENT, insert};

const ROWS: u32 = 1000;
const RTT: Nanos = 500 * MICROSECOND;
const SLOW_LOG: Nanos = 5 * MILLISECOND;
/// Each way, its name and its commits.
const METHODS: [(Method, &str, u32); 5] = [
    (Method::RowByRow, "a round trip each", ROWS),
    (Method::MultiRow, "multi-row", ROWS / ROWS_A_STATEMENT),
    (Method::ServerLoop, "server-side loop", ROWS),
    (Method::ServerLoopInTransaction, "loop in one transaction", 1),
    (Method::BulkLoad, "bulk load", 1),
];

/// Runs each way with each log.
pub fn run(bench: &mut Bench) -> Result<Outcome, DemoError> {
    let table = Table::create(&bench.target, "orders")?;
    let measure = |bench: &mut Bench, name: String, link, way| -> Result<f64, DemoError> {
        let run = bench.run(Job::new(name, link), |target| {
            insert(&mut target.connect()?, &table, ROWS, way)
        })?;
        table.check_and_empty(ROWS)?;
        Ok(run.value.as_secs_f64())
    };
    let mut rows = Vec::new();
    let mut times = [(0.0, 0.0); METHODS.len()];
    for (time, (way, name, commits)) in times.iter_mut().zip(METHODS) {
        bench.set_log_flush(Duration::ZERO);
        let fast = measure(bench, format!("{name}, fast log"), link(RTT), way)?;
        // Only the stand-in's log can really be slowed. For another server the proxy holds each
        // commit that it sees, and it sees none inside a loop.
        let really_slow = bench.set_log_flush(Duration::from_nanos(SLOW_LOG));
        let calculated =
            !really_slow && matches!(way, Method::ServerLoop | Method::ServerLoopInTransaction);
        let slow = if calculated {
            fast + f64::from(commits) * seconds(SLOW_LOG)
        } else {
            let commit_latency = if really_slow { 0 } else { SLOW_LOG };
            measure(
                bench,
                format!("{name}, slow log"),
                LinkSettings { commit_latency, ..link(RTT) },
                way,
            )?
        };
        let cell = if calculated { Cell::Calculated(slow) } else { Cell::Seconds(slow) };
        let method = if calculated { "calculated" } else { "measured" };
        rows.push(vec![
            name.into(),
            Cell::Count(commits.into()),
            Cell::Seconds(fast),
            cell,
            method.into(),
        ]);
        *time = (fast, slow);
    }

    let [each, _, looped, transaction, _] = times;
    let mut findings = vec![
        format!("With the fast log, moving the loop to the server {}.", effect(each.0, looped.0)),
        format!(
            "With the slow log it {}, and leaves {} of {}. One transaction around it {} of that, and leaves {}.",
            effect(each.1, looped.1),
            duration(looped.1),
            duration(each.1),
            effect(looped.1, transaction.1),
            duration(transaction.1)
        ),
    ];
    if looped.1 > each.1 / 2.0 && transaction.1 < looped.1 / 2.0 {
        findings.push("So with a slow log the commits were the cost, not the round trips.".into());
    }
    let mut about = format!(
        "1,000 rows inserted five ways, at +{}. The slow log adds {} to each commit.",
        delay(RTT),
        delay(SLOW_LOG)
    );
    if !bench.set_log_flush(Duration::ZERO) {
        about += " The fast log is the server's own. The proxy cannot see commits inside a loop, so the \
                  loops' slow figures are their measured time plus that much for each commit.";
    }
    Ok(Outcome {
        about,
        columns: vec![
            ("way", "way"),
            ("commits", "commits"),
            ("fast_log_s", "fast log"),
            ("slow_log_s", "slow log"),
            ("slow_log_method", ""),
        ],
        rows,
        findings,
        ..Outcome::default()
    })
}
