//! Goes through one application's steps, each with its times as recorded and over the link that is
//! diagnosed, for all that is worked out step by step.

use foldhash::HashMap;
use sqlhop_workload::executor::{Cue, Lead, Wait};
use sqlhop_workload::table::{Spool, Step, StepKind};
use sqlhop_workload::{Changed, Workload};

use super::gauge::Gauge;
use super::kinds::Examples;
use super::knock_on::Watch;
use crate::advice::Ledger;
use crate::simulate::{Batching, Leg, Path, Seen, Timing, Today, Track};

/// What is gathered of one application.
pub(super) struct Details<'a> {
    pub gauge: Gauge<'a>,
    pub watch: Watch,
    pub examples: Examples,
    /// Only where a diagnosis is asked for.
    pub ledger: Option<Ledger>,
}

/// One application in the scenario that is diagnosed.
pub(super) struct Focus<'a> {
    pub workload: &'a Workload,
    pub application: usize,
    pub changes: Changed,
    pub today: Today,
    pub track: &'a Track,
    pub path: Path<'a>,
    /// By leg, with its number of steps.
    pub timings: &'a Spool<(Timing, u32)>,
}

impl<'a> Details<'a> {
    /// Gives every step to each of its parts.
    pub fn gather(mut self, focus: &Focus<'a>) -> Self {
        let capture = &focus.workload.capture;
        let application = &focus.workload.applications[focus.application];
        let mut batching = Batching::new(focus.today);
        let mut leg_of = focus.track.leg_of.items();
        let mut legs = focus.timings.blocks().flatten().zip(0..);
        // By leg that has more steps to come: when its last one ended, and how many are left.
        let mut open: HashMap<u32, (f64, u32)> = HashMap::default();
        focus.workload.each_step(focus.application, focus.changes, |step| {
            let peer = capture.tables.peer(step);
            if step.kind == StepKind::Close {
                self.watch.close(step.conn());
                self.gauge.close(step.conn());
                if let Some(ledger) = &mut self.ledger {
                    ledger.close(step, &application.name, peer);
                }
            }
            if !step.kind.is_work() {
                return;
            }
            let Some(id) = leg_of.next() else { return };
            let alone = Leg::of(step, batching.cost(step), &capture.tables);
            let timing = if let Some((since, left)) = open.get_mut(&id) {
                let timing = focus.within(&alone, *since);
                (*since, *left) = (timing.end, *left - 1);
                if *left == 0 {
                    open.remove(&id);
                }
                timing
            } else {
                let Some(((whole, steps), _)) = legs.find(|leg| leg.1 == id) else { return };
                let timing = if steps == 1 { whole } else { focus.first_of(&alone, whole) };
                open.extend((steps > 1).then_some((id, (timing.end, steps - 1))));
                timing
            };
            if !step.selected {
                return;
            }
            let cost = &alone.parts[0].cost;
            let seen = Seen {
                step,
                application: &application.name,
                peer,
                statement: capture.tables.statement(step),
                link: capture.tables.link(step),
                timings: [as_recorded(step), timing],
                trips: cost.trips,
                proxy: focus.path.overhead(&alone, cost),
            };
            let path = if focus.path.scenario.replaces_path { 0.0 } else { cost.path_rtt };
            let rtt = focus.path.settings(&alone).rtt as f64 + path;
            let [work, _] = focus.path.at_server(&alone);
            self.gauge.add(&seen, cost.trips * focus.path.trips_left(&alone), rtt, work);
            self.examples.add(&seen, application);
            if step.kind == StepKind::Request {
                self.watch.add(&seen);
            }
            if let Some(ledger) = &mut self.ledger {
                ledger.add(&seen);
            }
        });
        self.gauge.finish();
        self
    }
}

impl Focus<'_> {
    /// The first step of a leg that has several.
    fn first_of(&self, step: &Leg, whole: Timing) -> Timing {
        let end = whole.start + f64::from(whole.pool_wait) + self.path.duration(step);
        Timing { end, pauses: 0.0, ..whole }
    }

    /// A later step, after one that ended at `since`.
    fn within(&self, step: &Leg, since: f64) -> Timing {
        let pause = self.path.pause(step, Wait::under(&step.waits, 0));
        let start = since + pause;
        Timing { pause, start, end: start + self.path.duration(step), ..Timing::default() }
    }
}

fn as_recorded(step: &Step) -> Timing {
    let wait = step.wait();
    let is_work = wait.lead == Lead::Work && matches!(wait.cue, Cue::End(_) | Cue::Worker);
    Timing {
        pause: if is_work { wait.pause as f64 } else { 0.0 },
        start: step.start as f64,
        end: step.end() as f64,
        lock_wait: step.lock_wait as f32,
        ..Timing::default()
    }
}
