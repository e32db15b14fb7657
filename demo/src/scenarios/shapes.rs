//! The forecast against measurement, on every workload shape.

use sqlhop_capture::record::{LinkSettings, Nanos};
use sqlhop_net::platform::quoted;

use super::{MILLISECOND, link};
use crate::DemoError;
use crate::bench::{Bench, Job};
use crate::outcome::{Cell, Outcome, delay, percent};
use crate::workloads::shapes::{Extra, SHAPES, Shape, Tables};

/// The RTTs that [`run`] adds unless others are asked for.
pub const RTTS: &[Nanos] = &[2 * MILLISECOND, 10 * MILLISECOND, 40 * MILLISECOND];

/// The shapes of those names, or all of them.
pub fn named(names: &[String]) -> Result<Vec<&'static Shape>, DemoError> {
    let find = |name: &String| {
        SHAPES.iter().find(|shape| shape.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let known: Vec<_> = SHAPES.iter().map(|shape| shape.name).collect();
            DemoError::UnknownShape { name: name.clone(), known: known.join(", ") }
        })
    };
    if names.is_empty() { Ok(SHAPES.iter().collect()) } else { names.iter().map(find).collect() }
}

struct Check {
    name: String,
    rtt: Nanos,
    predicted: f64,
    range: Option<(f64, f64)>,
    measured: f64,
}

impl Check {
    fn error(&self) -> f64 {
        self.predicted / self.measured - 1.0
    }

    fn in_range(&self) -> Option<bool> {
        self.range.map(|(low, high)| (low..=high).contains(&self.measured))
    }

    /// At a short RTT, the time that idle threads take to wake is a larger part of the whole.
    fn on_target(&self) -> bool {
        self.error().abs() <= if self.rtt >= 10 * MILLISECOND { 0.05 } else { 0.15 }
    }
}

/// Records each shape, forecasts it at each RTT, and then runs it there.
pub fn run(bench: &mut Bench, shapes: &[&Shape], rtts: &[Nanos]) -> Result<Outcome, DemoError> {
    let tables = Tables::create(&bench.target)?;
    let mut outcome = Outcome {
        about: "Each shape was recorded with no link, forecast at each RTT from that recording, and then run at \
                that RTT through the proxy. The times are spans; `wait` is the time that its users waited in all."
            .into(),
        columns: vec![
            ("shape", "shape"), ("rtt_ms", "RTT"), ("predicted_s", "forecast"), ("low_s", "low"), ("high_s", "high"),
            ("measured_s", "measured"), ("error", "error"), ("in_range", "in range"),
        ],
        ..Outcome::default()
    };
    let mut checks = Vec::new();
    for (n, shape) in shapes.iter().enumerate() {
        bench.progress.say(&format!(
            "{} of {}, {}: {}",
            n + 1,
            shapes.len(),
            shape.name,
            shape.about
        ));
        if let Some(reason) = (shape.unsupported)(&bench.target) {
            outcome.findings.push(format!("{} was left out: {reason}.", shape.name));
            continue;
        }
        let measure = |bench: &mut Bench, job: Job<'_>| -> Result<_, DemoError> {
            let run = bench.run(job, |target| (shape.run)(target, &tables))?;
            tables.empty.check_and_empty(shape.inserts)?;
            Ok(run)
        };
        if n == 0 {
            measure(bench, Job::new("  warming up", link(0)))?;
        }
        let capture = bench.capture(&format!("shape-{}", shape.name))?;
        measure(bench, Job::new("  recording", link(0)).capture(&capture))?;
        let links: Vec<_> = rtts.iter().map(|&rtt| with_extra(link(rtt), shape.extra)).collect();
        let mut waits = Vec::new();
        for (link, forecast) in links.iter().zip(bench.forecast(&capture, &links)?) {
            let kept = bench.capture(&format!(
                "shape-{}-{}",
                shape.name,
                sqlhop_link::units::write_delay(link.rtt)
            ))?;
            let name = format!("  {} at +{}", shape.name, delay(link.rtt));
            let run = measure(bench, Job::new(name, *link).capture(&kept))?;
            let check = |name, predicted, range, measured| Check {
                name,
                rtt: link.rtt,
                predicted,
                range,
                measured,
            };
            checks.push(check(
                shape.name.into(),
                forecast.predicted_s,
                Some((forecast.low_s, forecast.high_s)),
                run.span,
            ));
            if shape.judged_by_wait {
                waits.push(check(format!("{}, wait", shape.name), forecast.wait_s, None, run.wait));
            }
        }
        checks.append(&mut waits);
        if outcome.next.is_empty() {
            outcome.next.push(format!("sqlhop report {} --rtt 10ms", quoted(&capture)));
        }
    }
    outcome.rows = checks.iter().map(row).collect();
    outcome.findings.extend(findings(&checks));
    Ok(outcome)
}

fn with_extra(link: LinkSettings, extra: Extra) -> LinkSettings {
    match extra {
        Extra::None => link,
        Extra::Window(bytes) => LinkSettings { window: Some(bytes), ..link },
        Extra::Bandwidth(bits) => LinkSettings { bandwidth: Some(bits), ..link },
        Extra::CommitLatency(time) => {
            LinkSettings { commit_latency: time.as_nanos() as Nanos, ..link }
        }
    }
}

fn row(check: &Check) -> Vec<Cell> {
    vec![
        check.name.as_str().into(),
        Cell::Rtt(check.rtt),
        Cell::Seconds(check.predicted),
        check.range.map_or(Cell::Empty, |range| Cell::Seconds(range.0)),
        check.range.map_or(Cell::Empty, |range| Cell::Seconds(range.1)),
        Cell::Seconds(check.measured),
        Cell::Change(check.error()),
        check.in_range().map_or(Cell::Empty, Cell::Flag),
    ]
}

fn findings(checks: &[Check]) -> Vec<String> {
    let Some(worst) = checks.iter().max_by(|a, b| a.error().abs().total_cmp(&b.error().abs()))
    else {
        return Vec::new();
    };
    let at = |check: &Check| format!("{} at {}", check.name, delay(check.rtt));
    let tally = |what: &str, holds: &dyn Fn(&Check) -> Option<bool>| {
        let judged = checks.iter().filter_map(holds).count();
        let missed: Vec<_> =
            checks.iter().filter(|check| holds(check) == Some(false)).map(at).collect();
        let list = if missed.is_empty() {
            String::new()
        } else {
            format!(" Not so: {}.", missed.join("; "))
        };
        format!("{} of {judged} {what}.{list}", judged - missed.len())
    };
    vec![
        tally("forecasts are within 5% (15% below 10 ms)", &|check| Some(check.on_target())),
        tally("measured times lie inside the range", &Check::in_range),
        format!("The largest error is {}, for {}.", percent(worst.error().abs()), at(worst)),
    ]
}
