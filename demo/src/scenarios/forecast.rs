//! The first demo: record a row-by-row job, forecast it, and check the forecast.

use sqlhop_capture::record::Nanos;
use sqlhop_link::figures::duration;
use sqlhop_net::platform::quoted;

use super::{MILLISECOND, link};
use crate::DemoError;
use crate::bench::{Bench, Job};
use crate::outcome::{Cell, Outcome, delay, percent, times};
use crate::workloads::inserts::{Method, ROWS_A_STATEMENT, insert};
use crate::workloads::{Table, Target};

const ROWS: u32 = 1000;
/// The RTTs that [`run`] adds unless others are asked for.
pub const RTTS: &[Nanos] = &[MILLISECOND, 10 * MILLISECOND, 20 * MILLISECOND];

/// Records a job, forecasts it at each RTT, and then runs it there.
pub fn run(bench: &mut Bench, rtts: &[Nanos]) -> Result<Outcome, DemoError> {
    let table = Table::create(&bench.target, "orders")?;
    let measure = |bench: &mut Bench, job: Job<'_>, way| -> Result<f64, DemoError> {
        let run =
            bench.run(job, |target: &Target| insert(&mut target.connect()?, &table, ROWS, way))?;
        table.check_and_empty(ROWS)?;
        Ok(run.span)
    };
    let row_by_row = |name: String, rtt| Job::new(name, link(rtt)).steps(ROWS.into());

    // A first run pays for cold caches on both sides, which the later ones would not.
    measure(bench, row_by_row("warming up".into(), 0), Method::RowByRow)?;
    let capture = bench.capture("demo")?;
    let recording = row_by_row("recording 1,000 single-row inserts".into(), 0).capture(&capture);
    let recorded = measure(bench, recording, Method::RowByRow)?;
    let forecasts =
        bench.forecast(&capture, &rtts.iter().map(|&rtt| link(rtt)).collect::<Vec<_>>())?;
    let said = rtts
        .iter()
        .zip(&forecasts)
        .map(|(&rtt, f)| format!("{} at +{}", duration(f.predicted_s), delay(rtt)));
    bench.progress.say(&format!(
        "Recorded in {}. Forecast: {}.",
        duration(recorded),
        said.collect::<Vec<_>>().join(", ")
    ));

    let multi_row = |bench: &mut Bench, rtt| {
        let name = format!("the same rows as multi-row inserts at +{}", delay(rtt));
        measure(bench, Job::new(name, link(rtt)), Method::MultiRow)
    };
    let first = multi_row(bench, 0)?;
    let mut rows = vec![vec![
        Cell::Rtt(0),
        Cell::Empty,
        Cell::Seconds(recorded),
        Cell::Empty,
        Cell::Ratio(1.0),
        Cell::Seconds(first),
        Cell::Ratio(recorded / first),
    ]];
    let mut last_error: f64 = 0.0;
    let mut last = (0, recorded, first);
    for (&rtt, forecast) in rtts.iter().zip(&forecasts) {
        let name = format!("really running the job at +{}", delay(rtt));
        let measured = measure(bench, row_by_row(name, rtt), Method::RowByRow)?;
        let batched = multi_row(bench, rtt)?;
        let error = forecast.predicted_s / measured - 1.0;
        rows.push(vec![
            Cell::Rtt(rtt),
            Cell::Seconds(forecast.predicted_s),
            Cell::Seconds(measured),
            Cell::Change(error),
            Cell::Ratio(measured / recorded),
            Cell::Seconds(batched),
            Cell::Ratio(measured / batched),
        ]);
        last_error = error;
        last = (rtt, measured, batched);
    }

    let (rtt, measured, batched) = last;
    let file = quoted(&capture);
    Ok(Outcome {
        about: "A job of 1,000 single-row inserts was recorded once. Its time at each RTT was forecast from \
                that recording, and then measured by running the job through the proxy."
            .into(),
        columns: vec![
            ("rtt_ms", "added RTT"), ("predicted_s", "predicted"), ("measured_s", "measured"), ("error", "error"),
            ("slowdown", "slowdown"), ("multi_row_s", "as multi-row"), ("multi_row_speedup", "speed-up"),
        ],
        rows,
        findings: vec![
            format!(
                "With {} added, a job of {} took {}, and the forecast was off by {}.",
                delay(rtt), duration(recorded), duration(measured), percent(last_error.abs())
            ),
            format!(
                "Sent {ROWS_A_STATEMENT} to a statement, the same rows took {} there: {} the speed.",
                duration(batched), times(measured / batched)
            ),
        ],
        next: vec![
            format!("sqlhop report {file} --rtt 10ms"),
            format!("sqlhop report {file} --hop uksouth-westeurope --html report.html"),
            format!("sqlhop replay {file} --rtt 1ms,5ms,20ms --batch 100"),
            "sqlhop demo --help                                 (seven cases from the field)".into(),
            "sqlhop proxy --upstream HOST --capture app.hop     (record your own application)".into(),
        ],
        ..Outcome::default()
    })
}
