//! Goes through one application's steps, each with its times as recorded and over the link that is
//! diagnosed, for all that is worked out step by step.

use foldhash::HashMap;
use sqlhop_workload::executor::Wait;
use sqlhop_workload::table::{Spool, Step, StepKind};
use sqlhop_workload::{Changed, Pool, PoolSize, Workload, largest_first};

use super::gauge::Gauge;
use super::kinds::Examples;
use super::knock_on::Watch;
use super::question::{Depth, Question};
use super::times::Trail;
use crate::advice::Ledger;
use crate::simulate::{Batching, Leg, Path, Scenario, Seen, Stage, Timing, Today, Track};

/// What is gathered of one application.
pub(super) struct Details<'a> {
    pub gauge: Gauge<'a>,
    pub watch: Watch,
    pub examples: Examples,
    /// Only where a diagnosis is asked for.
    pub ledger: Option<Ledger>,
}

/// One application in the scenario that is diagnosed.
struct Focus<'a> {
    workload: &'a Workload,
    application: usize,
    changes: Changed,
    today: Today,
    track: &'a Track,
    path: Path<'a>,
}

impl<'a> Details<'a> {
    /// Those of each application that has connections, with its number. `scenario` left `trail`.
    pub fn of_all(
        stage: Stage<'a>,
        scenario: &'a Scenario,
        trail: &Trail,
        question: &Question,
        today: Today,
    ) -> Vec<(usize, Self)> {
        let Stage { workload, course, .. } = stage;
        let all = &workload.applications;
        let of = |&at: &usize| {
            let path = stage.path(at, scenario);
            let focus = Focus {
                workload,
                application: at,
                changes: question.changes,
                today,
                track: &course.tracks[at],
                path,
            };
            let mut details = Self {
                gauge: Gauge::new(
                    path.changes,
                    &workload.capture.server.names,
                    all[at].pools.len(),
                ),
                watch: Watch::default(),
                examples: Examples::new(&all[at]),
                ledger: (question.depth > Depth::Runs).then(|| Ledger::new(question.framework)),
            };
            if question.depth > Depth::Times || focus.may_overload() {
                details.gather(&focus, &trail.timings[at]);
            }
            (at, details)
        };
        let listed: Vec<usize> = (0..all.len()).filter(|&at| all[at].connections > 0).collect();
        largest_first(&listed, |&at| all[at].step_count(), of)
    }

    /// Gives every step to each of its parts. `timings` are by leg, each with its number of steps.
    fn gather(&mut self, focus: &Focus<'a>, timings: &Spool<(Timing, u32)>) {
        let capture = &focus.workload.capture;
        let application = &focus.workload.applications[focus.application];
        let mut batching = Batching::new(focus.today);
        let mut leg_of = focus.track.leg_of.items();
        let mut legs = timings.blocks().flatten().zip(0..);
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
    }
}

impl Focus<'_> {
    /// Whether it has arrivals, and they ask for something that can run out.
    fn may_overload(&self) -> bool {
        let Path { scenario, changes, tuning, .. } = self.path;
        let application = &self.workload.applications[self.application];
        let is_limit = |pool: &Pool| matches!(pool.size, PoolSize::Given(_) | PoolSize::Plateau(_));
        let has_limit =
            application.pools.iter().any(is_limit) || changes.is_some_and(|it| it.pool.is_some());
        let needs_cores = self.workload.capture.server.cores().is_some() || scenario.load > 1.0;
        let (candidate, _) = tuning.under(scenario);
        application.candidates[candidate].is_open()
            && (has_limit || needs_cores || self.track.locks)
    }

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
    Timing {
        pause: if wait.follows_work() { wait.pause as f64 } else { 0.0 },
        start: step.start as f64,
        end: step.end() as f64,
        lock_wait: step.lock_wait as f32,
        ..Timing::default()
    }
}
