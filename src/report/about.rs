//! What `report` and `replay` both say of a capture, whatever the link.

use serde::Serialize;
use sqlhop_capture::record::seconds;
use sqlhop_replay::forecast::{Allowance, Budget, Calibration, Concurrency};

use super::figures::millis;
use super::inputs::Read;
use super::server_side::Statistics;
use super::trace::Traced;
use super::{Inputs, Limits, calibration, notes, queueing};
use crate::report::usage::Usage;
use crate::text::duration;

#[derive(Serialize)]
pub struct About {
    pub files: Vec<String>,
    /// The file's name, or how many there are.
    #[serde(skip)]
    pub name: String,
    /// The wall-clock time of the capture's start.
    pub started: Option<String>,
    /// It was recorded against the stand-in server.
    pub stand_in: bool,
    pub span_s: f64,
    pub active_s: f64,
    pub action_s: f64,
    /// Its time is then the sum of its actions, in the fixes and loops too.
    pub interactive: bool,
    pub concurrency: Concurrency,
    /// `concurrency`, in words.
    #[serde(skip)]
    pub who_waits: Vec<String>,
    pub calibration: Option<Calibration>,
    /// What must be read before the figures, and straight after them.
    #[serde(skip)]
    pub before: Vec<String>,
    #[serde(skip)]
    pub after: Vec<String>,
    /// Each application's model is to be shown.
    #[serde(skip)]
    pub explain: bool,
    pub budget: Option<BudgetAnswer>,
    pub thresholds_crossed: Vec<String>,
    /// Why no threshold can be said to hold.
    pub blind_spot: Option<String>,
    #[serde(flatten)]
    pub usage: Usage,
    pub traces: Vec<Traced>,
    pub server_stats: Option<Statistics>,
    /// What makes these figures less than they seem, each with its remedy.
    pub warnings: Vec<String>,
    /// What the forecast takes for granted and leaves out.
    pub assumptions: Vec<String>,
}

#[derive(Serialize)]
pub struct BudgetAnswer {
    /// `None` if it is exceeded with no added delay.
    pub max_rtt_ms: Option<f64>,
    /// That is the most that was tried.
    pub or_more: bool,
    pub text: String,
}

impl About {
    pub(super) fn new(inputs: &Inputs, limits: &Limits, read: &Read) -> Self {
        let forecast = &read.forecast;
        let name = match inputs.files.as_slice() {
            [only] => only.file_name().unwrap_or(only.as_os_str()).to_string_lossy().into_owned(),
            files => format!("{} captures", files.len()),
        };
        let stand_in = forecast.coverage.servers.iter().any(|server| server.contains("stand-in"));
        let started = jiff::Timestamp::from_nanosecond(read.start_unix.into()).ok();
        let tested = |trusted: bool| {
            let found = forecast.calibration.iter().filter(move |found| found.trusted == trusted);
            found.map(calibration::sentence)
        };
        Self {
            calibration: forecast.calibration.clone(),
            before: tested(false).chain(queueing::alarms(forecast)).collect(),
            after: queueing::questions(forecast).into_iter().chain(tested(true)).collect(),
            explain: inputs.workload.explain,
            files: inputs.files.iter().map(|file| file.display().to_string()).collect(),
            name: if stand_in { format!("{name} (stand-in)") } else { name },
            started: started.filter(|_| read.start_unix > 0).map(|time| format!("{time:.0}")),
            stand_in,
            span_s: seconds(forecast.summary.totals.span),
            active_s: forecast.active_s,
            action_s: forecast.action_s,
            interactive: forecast.interactive,
            concurrency: forecast.concurrency.clone(),
            who_waits: notes::who_waits(read),
            budget: (limits.budget.zip(forecast.allowance)).map(|(budget, allowance)| {
                BudgetAnswer::new(budget, allowance, forecast.interactive)
            }),
            thresholds_crossed: limits.crossed(forecast),
            blind_spot: read.blind_spot.clone(),
            usage: forecast.summary.totals.usage.into(),
            traces: read.server_side.traces.iter().map(Traced::from).collect(),
            server_stats: Statistics::of(&read.server_side),
            warnings: notes::warnings(read),
            assumptions: notes::assumptions(read),
        }
    }
}

impl BudgetAnswer {
    fn new(budget: Budget, allowance: Allowance, interactive: bool) -> Self {
        Self {
            max_rtt_ms: match allowance {
                Allowance::Nothing => None,
                Allowance::Millis(ms) | Allowance::AtLeast(ms) => Some(ms),
            },
            or_more: matches!(allowance, Allowance::AtLeast(_)),
            text: budget_sentence(budget, allowance, interactive),
        }
    }
}

fn budget_sentence(budget: Budget, allowance: Allowance, interactive: bool) -> String {
    let aim = match budget {
        Budget::Growth(growth) => {
            format!("To stay within {}% unchanged", (growth * 1e4).round() / 100.0)
        }
        Budget::Time(time) if interactive => {
            format!("For 95% of actions to gain under {}", duration(time))
        }
        Budget::Time(time) => format!("To finish in {} unchanged", duration(time)),
    };
    match allowance {
        Allowance::Nothing => format!("{aim}, even no added delay is too much."),
        Allowance::Millis(ms) => format!("{aim}, add at most {}.", duration(ms / 1e3)),
        Allowance::AtLeast(ms) => format!("{aim}, even {} more would do.", millis(ms)),
    }
}
