//! Gathers a forecast from the steps that the filters chose.

use foldhash::{HashMap, HashSet};
use sqlhop_capture::patterns::{Profile, shortened};
use sqlhop_capture::record::{ConnId, LinkSettings, Nanos, Text, seconds};
use sqlhop_link::Baseline;

use super::actions::{Latency, Tally};
use super::answer::{Application, Concurrency, Forecast, Run};
use super::budget::{Allowance, Budget};
use super::capacity::Gauge;
use super::census::Census;
use super::extent::{Extent, ratio};
use super::knock_on::Watch;
use super::question::{Depth, FOCUS, Layout, Point, Question, RECORDED};
use super::range::Range;
use super::times::Times;
use crate::advice::{Ledger, Stakes};
use crate::plan::{Events, Found, Lead, Step};
use crate::simulate::{Chain, Outcome, Scenario};
use crate::workload::{Model, Source, matches};

/// Applications past this many share the last verdict.
const MAX_APPLICATIONS: usize = 1024;
const CHATTIEST: usize = 10;

pub(super) struct Pass {
    diagnose: bool,
    profile: Profile,
    times: Times,
    focus: Scenario,
    /// The scenarios that each application is timed under: recorded, focus, low and high.
    verdicts: [usize; 4],
    applications: Vec<App>,
    by_name: HashMap<Text, usize>,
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
    lock_wait: f64,
    fans_out: bool,
}

#[derive(Default)]
struct App {
    name: Text,
    driver: Text,
    connections: u64,
    requests: u64,
    threads: u32,
    extents: [Extent; 4],
    gauge: Gauge,
}

impl Pass {
    pub fn new(layout: &Layout, depth: Depth) -> Self {
        let [low, high] = layout.focus.range.unwrap_or([FOCUS; 2]);
        Self {
            diagnose: depth > Depth::Runs,
            profile: Profile::default(),
            times: Times::new(layout.scenarios.len()),
            focus: layout.scenarios[FOCUS].clone(),
            verdicts: [RECORDED, FOCUS, low, high],
            applications: Vec::new(),
            by_name: HashMap::default(),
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
            lock_wait: 0.0,
            fans_out: false,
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
        if !self.times.add(step, timings, index) {
            return;
        }
        let application = &mut self.applications[index];
        for (extent, scenario) in application.extents.iter_mut().zip(self.verdicts) {
            extent.add(&timings[scenario], self.times.beside[scenario]);
        }
        let link = self.focus.link.as_ref().unwrap_or(&step.link).rtt as f64;
        let rtt = link + if self.focus.replaces_path { 0.0 } else { cost.path_rtt };
        application.gauge.add(step, &timings[FOCUS], cost.trips, rtt, self.focus.load);
        application.threads = application.threads.max(step.threads);
        self.lock_wait += step.lock_wait as f64;
        self.fans_out |= step.fans_out;
        if self.diagnose {
            self.ledger.add(step, cost, overhead, [timings[RECORDED], timings[FOCUS]]);
        }
        let finish = if step.polls { &mut self.last_poll } else { &mut self.finish };
        if timings[FOCUS].end > finish.0 {
            *finish = (timings[FOCUS].end, *chain);
        }
        let concurrency = &mut self.concurrency;
        concurrency.threads = concurrency.threads.max(step.threads);
        concurrency.arrivals += u64::from(step.lead == Lead::Arrival);
        concurrency.on_demand += u64::from(step.on_demand);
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
        if let Some(&index) = self.by_name.get(&step.peer.application) {
            self.applications[index].gauge.close(step.conn());
        }
        self.ledger.close(step);
    }

    /// Finds the step's application, and counts its connection if that is new.
    fn application(&mut self, step: &Step) -> usize {
        if let Some((_, index)) = self.latest.filter(|latest| latest.0 == step.conn()) {
            return index;
        }
        let name = &step.peer.application;
        let known = self.by_name.get(name).copied();
        let index = known.unwrap_or(self.applications.len().min(MAX_APPLICATIONS));
        if index == self.applications.len() {
            let options = step.peer.login.as_ref().and_then(|login| login.options.as_ref());
            let (name, driver) = match index {
                MAX_APPLICATIONS => ("(all others)".into(), Text::default()),
                _ => (name.clone(), options.map(|o| shortened(&o.library)).unwrap_or_default()),
            };
            self.by_name.insert(name.clone(), index);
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
        found: &Found,
        flush: Option<f64>,
    ) -> Forecast {
        let Found { cycles, events, models } = found;
        if self.times.finish() && self.last_poll.0 > self.finish.0 {
            self.finish = self.last_poll;
        }
        let added_ms = self.run(&layout.focus, question, events, 0.0).rtt_ms;
        let nobody = Tally::default();
        let verdict = |(at, app): (usize, App)| {
            let tally = self.times.actions.by_application.get(at).unwrap_or(&nobody);
            let model = models.get(&app.name).cloned().unwrap_or_default();
            app.verdict(tally, model, added_ms, self.focus.load)
        };
        let applications = std::mem::take(&mut self.applications).into_iter().enumerate();
        let mut applications: Vec<Application> = applications.map(verdict).collect();
        applications.sort_by_key(|app| std::cmp::Reverse(app.requests));

        let open = applications.iter().filter(|app| app.model.source() == Some(Source::Arrivals));
        let breaks_at =
            open.filter_map(|app| Some(app.breaking_point.as_ref()?.rtt_ms)).reduce(f64::min);
        let run = |point| {
            let run = self.run(point, question, events, flush.unwrap_or(0.0));
            Run { overloaded: breaks_at.is_some_and(|ms| run.rtt_ms >= ms), ..run }
        };
        let focus = run(&layout.focus);
        let curve: Vec<Run> = layout.curve.iter().map(run).collect();
        let (interactive, actions) = (self.times.is_interactive(), &self.times.actions);
        let time = |scenario: usize| self.times.waited(scenario);
        let stakes = Stakes {
            interactive,
            serial: self.times.actions.peak[0] <= 1
                && self.concurrency.arrivals + self.concurrency.timer_ticks == 0,
            recorded: time(RECORDED),
            predicted: time(FOCUS),
            beside: layout.beside.map(time),
            total_rtt: focus.total_rtt_ms * 1e6,
            added_commit: focus.commit_latency_ms * 1e6,
            flush,
        };
        let chain = self.finish.1;
        let any_interactive = interactive || applications.iter().any(|app| app.interactive);
        Forecast {
            active_s: self.times.extents[RECORDED].active() / 1e9,
            action_s: self.times.extents[RECORDED].busy / 1e9,
            proxy_s: self.proxy / 1e9,
            round_trips: self.trips as u64,
            interactive,
            actions: actions.all.count,
            action_latency: actions.all.latency(RECORDED).filter(|_| interactive),
            recorded_lock_wait_s: self.lock_wait / 1e9,
            queues: self.fans_out
                || applications
                    .iter()
                    .any(|app| app.capacity.pool_wait_s + app.capacity.lock_wait_s > 0.0),
            calibration: question.calibration.clone(),
            unmatched_pools: (question.plan.pool_sizes.iter().filter_map(|size| size.0.clone()))
                .filter(|name| !models.keys().any(|application| matches(name, application)))
                .collect(),
            runs: layout.runs.iter().map(run).collect(),
            focus,
            focus_is_example: layout.example,
            allowance: question.budget.map(|budget| self.allowance(budget, layout, &curve)),
            curve,
            flush_s: flush.map(|flush| flush / 1e9),
            applications,
            chattiest: if any_interactive {
                self.times.actions.chattiest(CHATTIEST)
            } else {
                Vec::new()
            },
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
            knock_on: self.watch.finish(self.times.actions.peak),
            coverage: self.census.coverage,
            errors: self.census.errors,
            summary: self.profile.finish(),
            events: events.clone(),
        }
    }

    fn allowance(&self, budget: Budget, layout: &Layout, curve: &[Run]) -> Allowance {
        let interactive = self.times.actions.all.is_interactive();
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
            true => self.times.extents[scenario].busy,
            false => self.times.extents[scenario].active(),
        };
        // Both start with nothing added, where the curve keeps all of the proxy's delay.
        let today = time(RECORDED) - (time(layout.curve[0].likely) - time(layout.direct[0].1));
        layout.direct.iter().map(|&(ms, scenario)| (ms, ratio(time(scenario), today))).collect()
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

        let (recorded, likely) = (&self.times.extents[RECORDED], &self.times.extents[point.likely]);
        let [low, high] = point.range.unwrap_or([point.likely; 2]).map(|i| &self.times.extents[i]);
        let tally = &self.times.actions.all;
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
        let parallel = self.concurrency.threads > 1
            || self.concurrency.timer_ticks + self.concurrency.arrivals > 0;
        let range = Range { recorded, likely, low, high, parallel };
        let ([least, most], [action_low, action_high]) = (range.span(), range.actions());
        let latency = |scenario| tally.latency(scenario).filter(|_| interactive);
        let all = point.range.into_iter().flatten().chain([point.likely]).filter_map(latency);
        let latencies = |pick: fn(f64, f64) -> f64| {
            all.clone().reduce(|a, b| Latency {
                p50_s: pick(a.p50_s, b.p50_s),
                p95_s: pick(a.p95_s, b.p95_s),
            })
        };
        Run {
            rtt_ms: added / 1e6,
            baseline_rtt_ms: seconds(baseline.rtt) * 1e3,
            total_rtt_ms: total_rtt / 1e6,
            commit_latency_ms: commit / 1e6,
            hop: asked.hop.clone(),
            predicted_s: likely.span() / 1e9,
            low_s: (least + hidden.min(0.0)).max(0.0) / 1e9,
            high_s: (most + hidden.max(0.0)) / 1e9,
            active_s: likely.active() / 1e9,
            wait_s: likely.wait.max(0.0) / 1e9,
            slowdown: slowdown(likely),
            slowdown_low: slowdown(low).min(slowdown(high)).min(slowdown(likely)),
            slowdown_high: slowdown(high).max(slowdown(low)).max(slowdown(likely)),
            action_s: likely.busy / 1e9,
            action_slowdown: ratio(likely.busy, recorded.busy),
            action_low_s: action_low / 1e9,
            action_high_s: action_high / 1e9,
            action_slowdown_range: [action_low, action_high].map(|busy| ratio(busy, recorded.busy)),
            action_latency: latency(point.likely),
            action_latency_low: latencies(f64::min),
            action_latency_high: latencies(f64::max),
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
    fn verdict(self, tally: &Tally, model: Model, added_ms: f64, load: f64) -> Application {
        let [recorded, likely, low, high] = &self.extents;
        let [least, most] =
            Range { recorded, likely, low, high, parallel: self.threads > 1 }.span();
        let (breaking_point, capacity) = self.gauge.finish(added_ms, load);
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
            low_s: least / 1e9,
            high_s: most / 1e9,
            slowdown: if interactive {
                ratio(likely.busy, recorded.busy)
            } else {
                slowdown(likely, recorded, false)
            },
            action_gain: tally.gain(FOCUS).filter(|_| interactive),
            recorded_action_latency: tally.latency(RECORDED).filter(|_| interactive),
            action_latency: tally.latency(FOCUS).filter(|_| interactive),
            breaking_point,
            capacity,
            model,
        }
    }
}
