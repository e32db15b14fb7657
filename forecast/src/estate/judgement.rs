//! Holds each application to its target over each link.
//!
//! The best fixes differ from link to link. So every link is forecast as if it alone had been
//! asked, and no verdict depends on which others were.

use std::io;

use foldhash::HashMap;
use serde::Serialize;
use sqlhop_capture::record::{GapCause, Text};
use sqlhop_link::AskedLink;
use sqlhop_workload::Workload;
use sqlhop_workload::patterns::IDLE;

use super::outlook::{Check, Distrust, Facts, Outlook};
use super::{Estate, Target, UNNOTICED_S};
use crate::advice::Fix;
use crate::forecast::{Allowance, Application, Depth, Forecast, Measure, Question, Run, Study};

/// With fewer requests than this, a client has shown too little of itself to be judged.
const FEW_REQUESTS: u64 = 10;
/// Such a client is background where another sent this many times as many.
const DWARFED: u64 = 100;
/// Each point of a curve is a whole forecast, so a capture with more round trips than this has few.
const MOST_FOR_FINE: u64 = 50_000;

/// The verdicts on all applications.
pub struct Assessment {
    /// One for each of the forecast's applications.
    pub judgements: Vec<Judgement>,
    /// By rising round trip, if the question asks for a curve.
    pub curve: Vec<Run>,
}

/// One application's verdicts.
#[derive(Clone, Debug, Serialize)]
pub struct Judgement {
    pub owner: Option<String>,
    /// Whether its code can be changed. If not, its fixes are only those that an operator can make.
    pub code: bool,
    /// For bought software, whose operator's last resort is the distance.
    pub bears: Option<Bearable>,
    /// It only stirred beside the others, as an idle pool's pings do. No headline or gate counts it.
    pub background: bool,
    /// What `today_s`, `target_s` and the outlooks' estimates are times of.
    pub measure: Measure,
    pub today_s: f64,
    pub target_s: f64,
    /// Otherwise it is the default.
    pub target_given: bool,
    /// As it was given.
    #[serde(skip)]
    pub target: Option<Target>,
    /// Over the link that is diagnosed.
    #[serde(flatten)]
    pub focus: Outlook,
    /// One for each of the forecast's runs, and for each point of the curve.
    pub runs: Vec<Outlook>,
    #[serde(skip)]
    pub curve: Vec<Outlook>,
}

/// The most round trip that may be added to an application, once its fixes are made.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Bearable {
    /// `None` if it may miss its target with none added.
    pub max_rtt_ms: Option<f64>,
    /// That is the most that was tried.
    pub or_more: bool,
}

impl Judgement {
    /// The most round trip at which it is fast enough as it is, if there is a curve.
    pub fn allowance(&self) -> Option<Allowance> {
        let strain = |at: &Outlook| {
            let each = at.binding().map(|check| match check.moved.meets(f64::INFINITY) {
                Some(true) => check.moved.high_s / check.target_s,
                _ => f64::INFINITY,
            });
            (at.rtt_ms, each.fold(0.0, f64::max))
        };
        let points: Vec<_> = self.curve.iter().map(strain).collect();
        (points.len() > 1).then(|| Allowance::along(&points, 1.0))
    }
}

impl Estate {
    /// `forecast` is `study`'s answer to `question`. It fails only if a temporary file does.
    pub fn assess(
        &self,
        study: &Study,
        question: &Question,
        forecast: &Forecast,
    ) -> io::Result<Assessment> {
        let busiest = forecast.applications.iter().map(|each| each.requests).max().unwrap_or(0);
        let alone = |link: &AskedLink| Question {
            links: vec![link.clone()],
            // With no link, a diagnosis would be made for an example in its place.
            depth: if link.is_empty() && forecast.focus_is_example {
                Depth::Runs
            } else {
                Depth::Diagnosis
            },
            budget: None,
            ..question.clone()
        };
        let focus_link = question.focus_link(forecast.focus_is_example);
        let at_focus = self.outlooks(study, &alone(&focus_link), forecast)?;
        let over = |link: &AskedLink| -> io::Result<(Run, Vec<Outlook>)> {
            if *link == focus_link {
                return Ok((forecast.focus.clone(), at_focus.clone()));
            }
            let question = alone(link);
            let forecast = study.forecast(&question)?;
            let outlooks = self.outlooks(study, &question, &forecast)?;
            Ok((forecast.focus, outlooks))
        };

        let judgement = |(each, focus): (&Application, _)| Judgement {
            code: question.has_code(&study.workload.applications[each.index]),
            ..self.judgement(each, focus, busiest)
        };
        let mut judgements: Vec<Judgement> =
            forecast.applications.iter().zip(at_focus.clone()).map(judgement).collect();
        for link in &question.links {
            for (judgement, outlook) in judgements.iter_mut().zip(over(link)?.1) {
                judgement.runs.push(outlook);
            }
        }
        let mut curve = Vec::new();
        for link in question.curve(forecast.round_trips <= MOST_FOR_FINE) {
            let (run, outlooks) = over(&link)?;
            curve.push(run);
            for (judgement, outlook) in judgements.iter_mut().zip(outlooks) {
                judgement.curve.push(outlook);
            }
        }
        let along = Question { depth: Depth::Curve, ..question.clone() };
        find_bearable(&mut judgements, along.curve(true).map(|link| Ok(over(&link)?.1)))?;
        Ok(Assessment { judgements, curve })
    }

    fn target_of(&self, application: &Application) -> Option<Target> {
        self.said(application, |entry| entry.target).or(self.target)
    }

    /// `busiest` is the most requests that any application sent.
    fn judgement(&self, application: &Application, focus: Outlook, busiest: u64) -> Judgement {
        Judgement {
            owner: self.said(application, |entry| entry.owner.clone()),
            code: true,
            bears: None,
            background: application.requests < FEW_REQUESTS
                && application.requests * DWARFED <= busiest
                && application.recorded_action_s < UNNOTICED_S
                && self.said(application, |_| Some(())).is_none(),
            measure: application.times.measure,
            today_s: focus.whole.today_s,
            target_s: focus.whole.target_s,
            target_given: focus.whole.target_given,
            target: self.target_of(application),
            focus,
            runs: Vec::new(),
            curve: Vec::new(),
        }
    }

    /// One for each application, over the one link of `question`, which `forecast` diagnoses.
    fn outlooks(
        &self,
        study: &Study,
        question: &Question,
        forecast: &Forecast,
    ) -> io::Result<Vec<Outlook>> {
        let mut fixes = HashMap::<&Text, Vec<&Fix>>::default();
        for fix in &forecast.diagnosis.fixes {
            fixes.entry(&fix.saves_for).or_default().push(fix);
        }
        let made = Question {
            fixes: forecast.diagnosis.applied(),
            depth: Depth::Times,
            ..question.clone()
        };
        let fixed = (!fixes.is_empty()).then(|| study.forecast(&made)).transpose()?;
        let outlook = |(at, moved): (usize, &Application)| {
            let fixes = fixes.get(&moved.name).map_or(&[][..], Vec::as_slice);
            let fixed = fixed.as_ref().filter(|_| !fixes.is_empty());
            let facts = Facts {
                rtt_ms: forecast.focus.rtt_ms,
                moved,
                fixed: fixed.and_then(|fixed| fixed.applications.get(at)),
                fixes,
                target: self.target_of(moved),
                page_targets: &self.page_targets(moved),
                distrust: distrust(&study.workload, forecast, moved),
            };
            facts.outlook()
        };
        Ok(forecast.applications.iter().enumerate().map(outlook).collect())
    }
}

/// Gives each bought application its [`Bearable`]. `rising` has all applications' outlooks at ever
/// longer round trips, and is forecast only until each of those has missed its target.
fn find_bearable(
    judgements: &mut [Judgement],
    mut rising: impl Iterator<Item = io::Result<Vec<Outlook>>>,
) -> io::Result<()> {
    let strain = |check: &Check| {
        let times = [check.moved].into_iter().chain(check.fixed);
        let safe = times.filter(|time| time.meets(f64::INFINITY) == Some(true));
        safe.map(|time| time.high_s / check.target_s).fold(f64::INFINITY, f64::min)
    };
    let bought = judgements.iter().enumerate().filter(|(_, judgement)| !judgement.code);
    let mut strains: Vec<(usize, Vec<(f64, f64)>)> =
        bought.map(|(at, _)| (at, Vec::new())).collect();
    let holds = |points: &Vec<(f64, f64)>| points.iter().all(|point| point.1 <= 1.0);
    while strains.iter().any(|(_, points)| holds(points)) {
        let Some(outlooks) = rising.next().transpose()? else { break };
        for (at, points) in &mut strains {
            let outlook = &outlooks[*at];
            points.push((outlook.rtt_ms, outlook.binding().map(strain).fold(0.0, f64::max)));
        }
    }
    for (at, points) in strains {
        let allowance = Allowance::along(&points, 1.0);
        let or_more = matches!(allowance, Allowance::AtLeast(_));
        judgements[at].bears = Some(Bearable { max_rtt_ms: allowance.most(), or_more });
    }
    Ok(())
}

fn distrust(
    workload: &Workload,
    forecast: &Forecast,
    application: &Application,
) -> Option<Distrust> {
    let during = workload.applications[application.index].during;
    let was_under_way =
        during.is_some_and(|[first, _]| first.saturating_sub(workload.origin) < IDLE);
    let traces = &workload.capture.server_side.traces;
    if forecast.events.gaps.iter().any(|gap| gap.cause == GapCause::JobFailed) {
        Some(Distrust::JobFailed)
    } else if forecast.calibration.iter().any(|it| it.refutes(&application.name)) {
        Some(Distrust::Refuted)
    } else {
        let lacks_start = traces.iter().any(|trace| trace.earlier_events > 0);
        (lacks_start && was_under_way && !application.interactive).then_some(Distrust::LacksStart)
    }
}
