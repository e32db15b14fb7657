//! Scenarios about the number of round trips.

use sqlhop_capture::record::{Nanos, seconds};
use sqlhop_link::figures::duration;
use sqlhop_net::platform::quoted;

use super::{MICROSECOND, MILLISECOND, link};
use crate::DemoError;
use crate::bench::{Bench, Job};
use crate::outcome::{Cell, Outcome, delay, times};
use crate::workloads::inserts::ROWS_A_PARENT;
use crate::workloads::{Target, reads};

/// The RTTs that [`n_plus_one`] adds unless others are asked for.
pub const N_PLUS_ONE_RTTS: &[Nanos] = &[0, MILLISECOND, 5 * MILLISECOND, 20 * MILLISECOND];
/// The same for [`sub_millisecond`].
pub const SHORT_RTTS: &[Nanos] =
    &[100 * MICROSECOND, 250 * MICROSECOND, 500 * MICROSECOND, MILLISECOND];

/// A query for each parent against one join.
pub fn n_plus_one(bench: &mut Bench, rtts: &[Nanos]) -> Result<Outcome, DemoError> {
    const PARENTS: u32 = 200;
    const CHILDREN: u32 = PARENTS * ROWS_A_PARENT;
    let orders = reads::filled(&bench.target, "orders", PARENTS)?;
    let lines = reads::filled(&bench.target, "lines", CHILDREN)?;
    let one_by_one = |target: &Target| reads::n_plus_one(&mut target.connect()?, &orders, &lines);
    let joined = |target: &Target| reads::join(&mut target.connect()?, &orders, &lines, CHILDREN);

    let capture = bench.capture("n-plus-one")?;
    bench.run(Job::new("recording N+1 queries", link(0)).capture(&capture), one_by_one)?;
    joined(&bench.target)?;
    let mut rows = Vec::new();
    let mut findings = Vec::new();
    for (n, &rtt) in rtts.iter().enumerate() {
        let job = |name| Job::new(format!("{name} at +{}", delay(rtt)), link(rtt));
        let many =
            bench.run(job("N+1 queries").steps(PARENTS.into()), one_by_one)?.value.as_secs_f64();
        let one = bench.run(job("one join"), joined)?.value.as_secs_f64();
        rows.push(vec![
            Cell::Rtt(rtt),
            Cell::Seconds(many),
            Cell::Seconds(one),
            Cell::Ratio(many / one),
        ]);
        if n == 0 || n == rtts.len() - 1 {
            findings.push(format!(
                "At +{} the 201 queries take {} the join's time, a difference of {}.",
                delay(rtt),
                times(many / one),
                duration(many - one)
            ));
        }
    }
    Ok(Outcome {
        about:
            "200 orders and their 1,000 lines, read with a query for each order, and with one join."
                .into(),
        columns: vec![
            ("rtt_ms", "added RTT"),
            ("n_plus_one_s", "N+1 queries"),
            ("join_s", "one join"),
            ("ratio", "ratio"),
        ],
        rows,
        findings,
        next: vec![format!("sqlhop report {} --rtt 20ms", quoted(&capture))],
        ..Outcome::default()
    })
}

/// Single-row lookups over the hops inside a data centre.
pub fn sub_millisecond(bench: &mut Bench, rtts: &[Nanos]) -> Result<Outcome, DemoError> {
    const LOOKUPS: u32 = 2000;
    let table = reads::filled(&bench.target, "items", LOOKUPS)?;
    let measure = |bench: &mut Bench, name: String, rtt| {
        let job = Job::new(name, link(rtt)).steps(LOOKUPS.into());
        let run = bench.run(job, |target| reads::lookups(&mut target.connect()?, &table, LOOKUPS));
        run.map(|run| run.value.as_secs_f64())
    };
    let each = |time: f64| time / f64::from(LOOKUPS);
    measure(bench, "warming up".into(), 0)?;
    let base = measure(bench, "2,000 lookups with no hop".into(), 0)?;
    let row = |rtt, time: f64| {
        let gained = if rtt == 0 { Cell::Empty } else { Cell::Seconds(each(time - base)) };
        vec![
            Cell::Rtt(rtt),
            Cell::Seconds(time),
            Cell::Seconds(each(time)),
            gained,
            Cell::Ratio(time / base),
        ]
    };
    let mut rows = vec![row(0, base)];
    let mut effects = Vec::new();
    let mut excess: f64 = 0.0;
    for &rtt in rtts.iter().filter(|&&rtt| rtt > 0) {
        let time = measure(bench, format!("2,000 lookups at +{}", delay(rtt)), rtt)?;
        rows.push(row(rtt, time));
        effects.push(format!("{} at +{}", times(time / base), delay(rtt)));
        excess = excess.max((each(time - base) - seconds(rtt)).abs());
    }
    let mut findings = vec![format!(
        "A lookup takes {} with no hop, so a hop of that much doubles the job.",
        duration(each(base))
    )];
    if !effects.is_empty() {
        findings.push(format!("The job took {}.", effects.join(", ")));
        findings.push(format!(
            "What a lookup gained was within {} of the RTT that was asked.",
            duration(excess)
        ));
    }
    Ok(Outcome {
        about:
            "2,000 single-row lookups over very short hops, such as those inside one data centre."
                .into(),
        columns: vec![
            ("rtt_ms", "added RTT"),
            ("measured_s", "time"),
            ("lookup_s", "a lookup"),
            ("gained_s", "gained"),
            ("slowdown", "slowdown"),
        ],
        rows,
        findings,
        ..Outcome::default()
    })
}
