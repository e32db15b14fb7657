//! Runs one row: the same load on each route in turn, round after round.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::client::{Connection, repeat_on_all};
use crate::neighbours::Neighbours;
use crate::relay::{Counts, Relay, Route, cpu_seconds, resident_bytes};
use crate::rows::{Figure, Row};
use crate::{Bench, PATIENCE};

/// One route's results for a row.
pub struct Series {
    pub route: Route,
    /// The figure of each round.
    pub rounds: Vec<f64>,
    pub sent: Counts,
    /// What sqlhop's capture holds.
    pub recorded: Option<Counts>,
    pub seconds: f64,
    pub relay_cpu: f64,
    pub server_cpu: f64,
}

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

pub async fn run(bench: &Bench, row: &Row) -> Result<Vec<Series>> {
    // Built now, so that no round pays for it.
    row.request.response_size();
    let mut runs = Vec::new();
    for &route in row.routes {
        let series = Series {
            route,
            rounds: Vec::new(),
            sent: Counts::default(),
            recorded: None,
            seconds: 0.0,
            relay_cpu: 0.0,
            server_cpu: 0.0,
        };
        runs.push((Relay::start(bench, route, row)?, series));
    }
    for number in 0..row.rounds {
        // Each round starts with another route, so that none always follows the same one.
        for turn in 0..runs.len() {
            let (relay, series) = &mut runs[(number + turn) % row.routes.len()];
            let outcome = timeout(PATIENCE, round(bench, row, relay, series)).await;
            outcome.unwrap_or_else(|late| Err(late.into())).context(series.route.name())?;
        }
    }

    let mut all = Vec::new();
    for (relay, mut series) in runs {
        if series.route == Route::Sqlhop {
            series.recorded = Some(relay.into_recorded(bench)?);
        }
        all.push(series);
    }
    if let (Figure::ExtraMicros, [direct, relayed @ ..]) = (row.figure, &mut all[..]) {
        let expected = median(&direct.rounds) + micros(row.rtt);
        relayed
            .iter_mut()
            .flat_map(|series| &mut series.rounds)
            .for_each(|figure| *figure -= expected);
    }
    Ok(all)
}

async fn round(bench: &Bench, row: &Row, relay: &Relay, series: &mut Series) -> Result<()> {
    // Many undelayed connections would only queue behind each other, and that wait, taken off as
    // the direct time, would hide a relay's error.
    let is_baseline = row.figure == Figure::ExtraMicros && series.route == Route::Direct;
    let count = if is_baseline { 1 } else { row.connections };
    let mut connections = Vec::new();
    while connections.len() < count {
        const LOGINS_AT_ONCE: usize = 50;
        let logins = (0..LOGINS_AT_ONCE.min(count - connections.len())).map(|_| {
            Connection::log_in(relay.address, row.tls.then(|| bench.tls.connector.clone()))
        });
        for connection in logins.collect::<JoinSet<_>>().join_all().await {
            connections.push(connection?);
        }
    }

    let is_idle = matches!(row.figure, Figure::IdleCpuPercent | Figure::ResidentMegabytes);
    let mut warm_up = 0;
    if is_idle {
        warm_up = repeat_on_all(&mut connections, row.request, Instant::now()).await?.len();
    }
    let relay_cpu = || relay.task().map_or(Ok(0.0), |task| cpu_seconds(&task));
    let (relay_before, server_before) = (relay_cpu()?, cpu_seconds(&bench.server.task)?);
    let start = Instant::now();
    let neighbours = row.crowded.then(Neighbours::start);
    let times = if is_idle {
        sleep(row.round).await;
        Vec::new()
    } else {
        repeat_on_all(&mut connections, row.request, start + row.round).await?
    };
    let steps = neighbours.map_or(0, Neighbours::stop);
    let seconds = start.elapsed().as_secs_f64();
    let cpu = relay_cpu()? - relay_before;

    series.seconds += seconds;
    series.relay_cpu += cpu;
    series.server_cpu += cpu_seconds(&bench.server.task)? - server_before;
    let requests = (warm_up + times.len()) as u64;
    series.sent.requests += requests;
    series.sent.rows += requests * row.request.rows();
    series.rounds.push(match row.figure {
        Figure::ExtraMicros => median(&times.into_iter().map(micros).collect::<Vec<_>>()),
        Figure::RequestsPerSecond => times.len() as f64 / seconds,
        Figure::MegabytesPerSecond => {
            (times.len() * row.request.response_size()) as f64 / 1e6 / seconds
        }
        Figure::NeighbourSteps => steps as f64 / 1e6 / seconds,
        Figure::IdleCpuPercent => 100.0 * cpu / seconds,
        Figure::ResidentMegabytes => resident_bytes(&relay.task().context("no relay")?)? / 1e6,
    });
    Ok(())
}

fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}
