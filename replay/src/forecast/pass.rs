//! Gathers a forecast from the steps that the filters chose.

use foldhash::HashSet;
use sqlhop_capture::loops::Cycle;
use sqlhop_capture::patterns::{Profile, shortened};
use sqlhop_capture::record::{ConnId, LinkSettings, Nanos, Text, seconds};
use sqlhop_link::Baseline;

use super::actions::{Actions, Tally};
use super::census::Census;
use super::extent::{Extent, Share, ratio};
use super::knock_on::Watch;
use super::question::{FOCUS, Layout, Point, RECORDED};
use super::{Allowance, Application, Budget, Concurrency, Depth, Forecast, Question, Run};
use crate::advice::{Ledger, Stakes};
use crate::plan::{Events, Lead, Step};
use crate::simulate::{Chain, Outcome};

/// Applications past this many share the last verdict.
const MAX_APPLICATIONS: usize = 64;
const CHATTIEST: usize = 10;
/// No range is narrower than this below, and twice it above. Threads share out their work anew
/// in each run.
const MARGIN: f64 = 0.01;
const MARGIN_PARALLEL: f64 = 0.04;
/// Any run may gain or lose a time slice of the scheduler, which shows in a short one.
const STALL: f64 = 15e6;
/// Threads that change connections all the time may be mistaken for each other, which can only
/// lengthen the longest chain.
const MARGIN_SWAPPED: f64 = 0.12;

pub(super) struct Pass {
    diagnose: bool,
    profile: Profile,
    extents: Vec<Extent>,
    /// Pollers' steps are kept apart until the end.
    polls: Vec<Extent>,
    /// The scenarios that each application is timed under: recorded, focus, low and high.
    verdicts: [usize; 4],
    applications: Vec<App>,
    actions: Actions,
    census: Census,
    watch: Watch,
    ledger: Ledger,
    concurrency: Concurrency,
    finish: (f64, Chain),
    last_poll: (f64, Chain),
    /// The open connections that have been counted, if a filter may have left out their connects.
    counted: HashSet<ConnId>,
    latest: Option<(ConnId, usize)>,
    trips: f64,
    /// Summed over round trips: the real path, the recording proxy, and the recorded link.
    path: f64,
    proxy: f64,
    recorded_rtt: f64,
    recorded_link: LinkSettings,
}

#[derive(Default)]
struct App {
    name: Text,
    driver: Text,
    connections: u64,
    requests: u64,
    extents: [Extent; 4],
}

impl Pass {
    pub fn new(layout: &Layout, depth: Depth) -> Self {
        let [low, high] = layout.focus.range.unwrap_or([FOCUS; 2]);
        Self {
            diagnose: depth > Depth::Runs,
            profile: Profile::default(),
            extents: vec![Extent::default(); layout.scenarios.len()],
            polls: vec![Extent::default(); layout.scenarios.len()],
            verdicts: [RECORDED, FOCUS, low, high],
            applications: Vec::new(),
            actions: Actions::new(layout.detailed),
            census: Census::default(),
            watch: Watch::default(),
            ledger: Ledger::default(),
            concurrency: Concurrency::default(),
            finish: (f64::NEG_INFINITY, Chain::default()),
            last_poll: (f64::NEG_INFINITY, Chain::default()),
            counted: HashSet::default(),
            latest: None,
            trips: 0.0,
            path: 0.0,
            proxy: 0.0,
            recorded_rtt: 0.0,
            recorded_link: LinkSettings::default(),
        }
    }

    pub fn add(&mut self, step: &Step, outcome: &Outcome) {
        let Outcome { timings, cost, chain, overhead } = *outcome;
        let index = self.application(step);
        match (step.exchange(), &step.peer.login) {
            (Some(exchange), _) => {
                let rtt = step.link.rtt.saturating_add(step.peer.opened.path.rtt());
                self.profile.add_exchange(exchange, step.split, rtt);
                self.census.exchange(step, exchange);
                self.watch.add(step, exchange, timings);
                self.applications[index].requests += u64::from(exchange.kind.is_request());
            }
            (None, Some(login)) => self.profile.add_login(login, step.start, step.split),
            (None, None) => {}
        }
        // A connection that never spoke, such as a health check's, does not prolong the run.
        if step.exchange().is_none() && step.end == step.start && self.trips > 0.0 {
            return;
        }
        let share = Share::of(step);
        let extents = if step.polls { &mut self.polls } else { &mut self.extents };
        extents.iter_mut().zip(timings).for_each(|(extent, timing)| extent.add(timing, share));
        for (extent, scenario) in self.applications[index].extents.iter_mut().zip(self.verdicts) {
            extent.add(&timings[scenario], share);
        }
        self.actions.add(step, timings, index);
        if self.diagnose {
            self.ledger.add(step, cost, overhead, [timings[RECORDED], timings[FOCUS]]);
        }
        let finish = if step.polls { &mut self.last_poll } else { &mut self.finish };
        if timings[FOCUS].end > finish.0 {
            *finish = (timings[FOCUS].end, *chain);
        }
        let concurrency = &mut self.concurrency;
        concurrency.threads = concurrency.threads.max(step.parallel);
        concurrency.arrivals += u64::from(step.lead == Lead::Arrival);
        concurrency.timer_ticks += u64::from(step.lead == Lead::Timer);
        concurrency.unsure_steps += u64::from(step.doubt.is_some());
        self.trips += cost.trips;
        self.path += cost.trips * cost.path_rtt;
        self.proxy += cost.overhead;
        self.recorded_rtt += cost.trips * step.link.rtt as f64;
        self.recorded_link = *step.link;
    }

    pub fn close(&mut self, step: &Step) {
        self.counted.remove(&step.conn());
        self.latest = None;
        self.watch.close(step.conn());
        self.ledger.close(step);
    }

    /// Finds the step's application, and counts its connection if that is new.
    fn application(&mut self, step: &Step) -> usize {
        if let Some((_, index)) = self.latest.filter(|latest| latest.0 == step.conn()) {
            return index;
        }
        let name = &step.peer.application;
        let known = self.applications.iter().position(|app| app.name.id() == name.id());
        let index = known.unwrap_or(self.applications.len().min(MAX_APPLICATIONS));
        if index == self.applications.len() {
            let options = step.peer.login.as_ref().and_then(|login| login.options.as_ref());
            let (name, driver) = match index {
                MAX_APPLICATIONS => ("(all others)".into(), Text::default()),
                _ => (name.clone(), options.map(|o| shortened(&o.library)).unwrap_or_default()),
            };
            self.applications.push(App { name, driver, ..App::default() });
        }
        if self.counted.insert(step.conn()) {
            self.profile.add_connection(step.start);
            self.census.connection(&step.peer);
            self.applications[index].connections += 1;
        }
        self.latest = Some((step.conn(), index));
        index
    }

    pub fn finish(
        mut self,
        layout: &Layout,
        question: &Question,
        cycles: &[Cycle],
        events: &Events,
        flush: Option<f64>,
    ) -> Forecast {
        self.actions.sweep(u64::MAX);
        self.add_polls();
        let run = |point| self.run(point, question, events, flush.unwrap_or(0.0));
        let focus = run(&layout.focus);
        let curve: Vec<Run> = layout.curve.iter().map(run).collect();
        let interactive = self.actions.all.is_interactive();
        let time = |scenario: usize| match interactive {
            true => self.extents[scenario].busy,
            false => self.extents[scenario].span(),
        };
        let stakes = Stakes {
            interactive,
            serial: self.actions.peak[0] <= 1
                && self.concurrency.arrivals + self.concurrency.timer_ticks == 0,
            recorded: time(RECORDED),
            predicted: time(FOCUS),
            beside: layout.beside.map(time),
            total_rtt: focus.total_rtt_ms * 1e6,
            added_commit: focus.commit_latency_ms * 1e6,
            flush,
        };
        let chain = self.finish.1;
        let nobody = Tally::default();
        let tally = |i| self.actions.by_application.get(i).unwrap_or(&nobody);
        let mut applications: Vec<Application> =
            self.applications.iter().enumerate().map(|(i, app)| app.verdict(tally(i))).collect();
        applications.sort_by_key(|app| std::cmp::Reverse(app.requests));
        let any_interactive = interactive || applications.iter().any(|app| app.interactive);
        Forecast {
            active_s: self.extents[RECORDED].active() / 1e9,
            action_s: self.extents[RECORDED].busy / 1e9,
            proxy_s: self.proxy / 1e9,
            round_trips: self.trips as u64,
            interactive,
            actions: self.actions.all.count,
            runs: layout.runs.iter().map(run).collect(),
            focus,
            focus_is_example: layout.example,
            allowance: question.budget.map(|budget| self.allowance(budget, layout, &curve)),
            curve,
            flush_s: flush.map(|flush| flush / 1e9),
            applications,
            chattiest: if any_interactive { self.actions.chattiest(CHATTIEST) } else { Vec::new() },
            histogram: self.census.histogram(),
            timeline: self.census.timeline(),
            concurrency: Concurrency {
                chain_requests: chain.requests,
                chain_logins: chain.logins,
                chain_handovers: chain.handovers,
                chain_connections: chain.connections().iter().map(|conn| conn.0).collect(),
                chain_has_more_connections: chain.more,
                ..self.concurrency
            },
            diagnosis: self.ledger.diagnose(cycles, &stakes),
            knock_on: self.watch.finish(self.actions.peak),
            coverage: self.census.coverage,
            errors: self.census.errors,
            summary: self.profile.finish(),
            events: events.clone(),
        }
    }

    fn allowance(&self, budget: Budget, layout: &Layout, curve: &[Run]) -> Allowance {
        let interactive = self.actions.all.is_interactive();
        let along =
            |figure: fn(&Run) -> f64| curve.iter().map(move |run| (run.rtt_ms, figure(run)));
        let (limit, points): (f64, Vec<_>) = match budget {
            Budget::Growth(growth) => (1.0 + growth, self.growth(layout, interactive)),
            Budget::Time(time) if interactive => {
                (time, along(|run| run.action_gain.map_or(0.0, |gain| gain.p95_s)).collect())
            }
            Budget::Time(time) => (time, along(|run| run.predicted_s).collect()),
        };
        Allowance::along(&points, limit)
    }

    /// The slowdown at each added round trip, with no proxy before or after.
    fn growth(&self, layout: &Layout, interactive: bool) -> Vec<(f64, f64)> {
        let time = |scenario: usize| match interactive {
            true => self.extents[scenario].busy,
            false => self.extents[scenario].active(),
        };
        // Both start with nothing added, where the curve keeps all of the proxy's delay.
        let today = time(RECORDED) - (time(layout.curve[0].likely) - time(layout.direct[0].1));
        layout.direct.iter().map(|&(ms, scenario)| (ms, ratio(time(scenario), today))).collect()
    }

    /// A poller that stopped with the job would stop with it again, sooner or later.
    fn add_polls(&mut self) {
        let (work, polls) = (&self.extents[RECORDED], &self.polls[RECORDED]);
        if polls.span() == 0.0 {
            return;
        }
        let period = polls.span() / self.concurrency.timer_ticks.max(1) as f64;
        let tail = work.outlasted_by(polls);
        let tail = (tail <= 2.0 * period).then_some(tail.max(0.0));
        if tail.is_none() && self.last_poll.0 > self.finish.0 {
            self.finish = self.last_poll;
        }
        self.extents
            .iter_mut()
            .zip(&self.polls)
            .for_each(|(work, polls)| work.add_polls(polls, tail));
    }

    fn run(&self, point: &Point, question: &Question, events: &Events, flush: f64) -> Run {
        let per_trip = |sum: f64| if self.trips > 0.0 { sum / self.trips } else { 0.0 };
        let asked = &point.asked;
        let measured =
            Baseline { rtt: per_trip(self.path).round() as Nanos, commit_latency: flush as Nanos };
        let baseline = asked.baseline(measured);
        let link = if asked.is_empty() { self.recorded_link } else { asked.settings(measured) };
        let total_rtt = match asked.is_empty() {
            true => baseline.rtt as f64 + per_trip(self.recorded_rtt),
            false => asked.rtt.map_or(baseline.rtt, |rtt| rtt.total(baseline.rtt)) as f64,
        };
        let commit = asked.commit_latency.map_or(link.commit_latency as f64, |latency| {
            latency.total(baseline.commit_latency) as f64 - baseline.commit_latency as f64
        });

        let (recorded, likely) = (&self.extents[RECORDED], &self.extents[point.likely]);
        let [low, high] = point.range.unwrap_or([point.likely; 2]).map(|i| &self.extents[i]);
        let tally = &self.actions.all;
        let interactive = tally.is_interactive();
        let slowdown = |extent| slowdown(extent, recorded, interactive);
        // What a gap hides would have been slowed too.
        let rate = self.trips / recorded.active().max(1.0);
        let lost = events.gaps.iter().map(|gap| match gap.exchanges {
            0 => gap.to.saturating_sub(gap.from) as f64 * rate,
            known => known as f64,
        });
        let added = total_rtt - baseline.rtt as f64;
        let hidden = lost.sum::<f64>() * (added - per_trip(self.recorded_rtt));
        let hidden = if question.live { 0.0 } else { hidden };
        let predicted = likely.span();
        let balanced = low.balanced_span(MARGIN_PARALLEL);
        let least = match (self.concurrency.threads > 1, self.finish.1.handovers > 8) {
            (true, true) => balanced.min(predicted - likely.active() * MARGIN_SWAPPED),
            (true, false) => balanced,
            (false, _) => low.span(),
        };
        let parallel = self.concurrency.threads > 1 || self.concurrency.timer_ticks > 0;
        let stall = STALL.min(recorded.active() / 2.0);
        let margin = match parallel {
            true => likely.active() * MARGIN_PARALLEL + stall,
            false => (likely.active() * MARGIN).max(stall),
        };
        Run {
            rtt_ms: added / 1e6,
            baseline_rtt_ms: seconds(baseline.rtt) * 1e3,
            total_rtt_ms: total_rtt / 1e6,
            commit_latency_ms: commit / 1e6,
            hop: asked.hop.clone(),
            predicted_s: predicted / 1e9,
            low_s: (least.min(predicted - margin) + hidden.min(0.0)).max(0.0) / 1e9,
            high_s: (high.span().max(predicted + margin.max(likely.active() * 2.0 * MARGIN))
                + hidden.max(0.0))
                / 1e9,
            active_s: likely.active() / 1e9,
            wait_s: likely.wait.max(0.0) / 1e9,
            slowdown: slowdown(likely),
            slowdown_low: slowdown(low).min(slowdown(likely)),
            slowdown_high: slowdown(high).max(slowdown(likely)),
            action_s: likely.busy / 1e9,
            action_slowdown: ratio(likely.busy, recorded.busy),
            action_slowdown_range: [low.busy.min(likely.busy), high.busy.max(likely.busy)]
                .map(|busy| ratio(busy, recorded.busy)),
            action_gain: tally.gain(point.likely).filter(|_| interactive),
            link,
            as_recorded: asked.is_empty(),
            ..Run::default()
        }
    }
}

/// On active time; but traffic with few idle gaps cannot grow in that, so there it is on actions.
fn slowdown(extent: &Extent, recorded: &Extent, interactive: bool) -> f64 {
    match interactive && recorded.active() > recorded.span() / 2.0 {
        true => ratio(extent.busy, recorded.busy),
        false => ratio(extent.active(), recorded.active()),
    }
}

impl App {
    fn verdict(&self, tally: &Tally) -> Application {
        let [recorded, likely, low, high] = &self.extents;
        let interactive = tally.is_interactive();
        Application {
            name: shortened(&self.name),
            driver: self.driver.clone(),
            connections: self.connections,
            requests: self.requests,
            interactive,
            actions: tally.count,
            span_s: recorded.span() / 1e9,
            predicted_s: likely.span() / 1e9,
            low_s: low.span().min(likely.span()) / 1e9,
            high_s: high.span().max(likely.span()) / 1e9,
            slowdown: if interactive {
                ratio(likely.busy, recorded.busy)
            } else {
                slowdown(likely, recorded, false)
            },
            action_gain: tally.gain(FOCUS).filter(|_| interactive),
        }
    }
}
