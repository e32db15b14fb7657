//! Puts a forecast together from what its scenarios gave.

use foldhash::HashMap;
use sqlhop_capture::record::{GapCause, LinkSettings, Nanos, Text, seconds};
use sqlhop_link::Timeout;
use sqlhop_link::{AskedLink, Baseline};
use sqlhop_workload::patterns::shortened;
use sqlhop_workload::{Reading, Source, Workload, matches};

use super::answer::{Application, Concurrency, Forecast, Rate, Run};
use super::budget::Allowance;
use super::capacity::{BreakingPoint, Capacity, Load, Resource, Subject};
use super::details::Details;
use super::estimate::{Doubt, Estimate, Estimates, Share};
use super::extent::{ratio, slowdown};
use super::gauge::Demands;
use super::kinds::ActionKind;
use super::knock_on::KnockOn;
use super::question::{Depth, FOCUS, Layout, Point, Question, RECORDED};
use super::times::Outcome;
use crate::advice::{Diagnosis, Holders, Ledger, LockWaits, Stakes};
use crate::simulate::{Course, Latency, Today, Tuning};

/// A question, and the outcomes of its layout's scenarios.
pub(super) struct Assembly<'a> {
    pub workload: &'a Workload,
    pub course: &'a Course,
    pub tunings: &'a [Tuning],
    pub question: &'a Question,
    pub layout: &'a Layout,
    pub outcomes: &'a [Outcome],
    pub today: Today,
}

impl<'a> Assembly<'a> {
    /// `details` are each with its application's number. `flush` is today's log flush, if that is known.
    pub fn forecast(&self, details: Vec<(usize, Details<'_>)>, flush: Option<f64>) -> Forecast {
        let Self { workload, course, layout, outcomes, .. } = *self;
        let demands: Vec<_> = details.iter().map(|(at, it)| (*at, it.gauge.demands())).collect();
        let borne = self.capacities(&demands);
        let each = details.into_iter().zip(borne);
        let each = each.map(|((at, details), borne)| self.application(at, details, borne));
        let mut ledger = Ledger::new(self.question.framework);
        let mut applications = Vec::new();
        let mut chattiest = Vec::new();
        for (application, own_ledger, own_chattiest) in each {
            applications.push(application);
            ledger.merge(own_ledger.unwrap_or_default());
            chattiest.extend(own_chattiest);
        }
        applications.sort_by_key(|application| std::cmp::Reverse(application.requests));
        chattiest.sort_by(|a, b| b.mean_requests.total_cmp(&a.mean_requests));

        let breaking =
            applications.iter().filter_map(|it| Some(it.breaking_point.as_ref()?.rtt_ms));
        let breaks_at = breaking.reduce(f64::min);
        let run = |point| {
            let run = self.run(point);
            Run { overloaded: breaks_at.is_some_and(|ms| run.rtt_ms >= ms), ..run }
        };
        let focus = run(&layout.focus);
        let whole = self.whole();
        let recorded = whole.at(RECORDED);
        let peaks = [RECORDED, FOCUS].map(|scenario| outcomes[scenario].peak);
        let mut knock_on = KnockOn::of_all(applications.iter().map(|it| &it.knock_on), peaks);
        knock_on.deadlocks = outcomes[FOCUS].contention.deadlocks.iter().map(|it| it.count).sum();
        Forecast {
            summary: workload.summary.clone(),
            active_s: recorded.extent.active() / 1e9,
            action_s: recorded.extent.busy / 1e9,
            proxy_s: course.sum(|track| track.proxy) / 1e9,
            round_trips: course.sum(|track| track.trips) as u64,
            interactive: whole.interactive,
            actions: recorded.pages.count,
            action_latency: whole.interactive.then_some(recorded.pages.latency),
            recorded_lock_wait_s: applications
                .iter()
                .map(|it| it.model.sharing.recorded_lock_wait_s)
                .sum(),
            queues: peaks[0] > 1
                || applications
                    .iter()
                    .any(|it| it.capacity.pool_wait_s + it.capacity.lock_wait_s > 0.0),
            calibration: None,
            unmatched_hints: self.unmatched_hints(),
            runs: layout.runs.iter().map(run).collect(),
            focus_is_example: layout.example,
            unlinked: layout.unlinked.as_ref().map(run),
            allowance: self.allowance(&applications),
            flush_s: flush.map(|flush| flush / 1e9),
            flush_is_measured: false,
            concurrency: self.concurrency(&applications),
            diagnosis: self.diagnosis(&ledger, &applications, &focus, flush),
            focus,
            applications,
            chattiest,
            knock_on,
            coverage: workload.census.coverage.clone(),
            errors: workload.census.errors.clone(),
            histogram: workload.census.histogram(),
            timeline: workload.census.timeline(),
            events: workload.capture.events.clone(),
        }
    }

    /// One application's times.
    pub fn share(&self, at: usize) -> Share<'a> {
        let source = self.source(at);
        let has_pages = self.outcomes[RECORDED].applications[at].pages.count > 0;
        Share {
            outcomes: self.outcomes,
            application: Some(at),
            interactive: source.serves_pages() && has_pages,
            parallel: source.count() != 1 || self.workload.applications[at].fans_out,
        }
    }

    /// All applications' times. They are a site's if most requests are for pages.
    fn whole(&self) -> Share<'a> {
        let requests = self.workload.applications.iter().map(|it| it.requests);
        let sites = requests.clone().enumerate().filter(|&(at, _)| self.share(at).interactive);
        let for_pages: u64 = sites.map(|(_, requests)| requests).sum();
        Share {
            outcomes: self.outcomes,
            application: None,
            interactive: 2 * for_pages > requests.sum(),
            parallel: self.outcomes[RECORDED].peak > 1 || for_pages > 0,
        }
    }

    /// What opens an application's pages, after any second recording.
    fn source(&self, at: usize) -> Source {
        let (candidate, _) = self.tunings[at].under(&self.layout.scenarios[FOCUS]);
        self.workload.applications[at].candidates[candidate]
    }

    /// What the pools, the locks and the cores can carry, for each application that is numbered.
    fn capacities(&self, all: &[(usize, &Demands)]) -> Vec<(Option<BreakingPoint>, Capacity)> {
        let scenario = &self.layout.scenarios[FOCUS];
        let subjects = all.iter().map(|&(number, demands)| {
            let application = &self.workload.applications[number];
            let pool = scenario.relief.of(&application.name).and_then(|changes| changes.pool);
            Subject { number, application, source: self.source(number), pool, demands }
        });
        let subjects: Vec<Subject<'_>> = subjects.collect();
        let load = Load::of(&subjects, scenario.load, self.workload.capture.server.cores());
        let added_ms = self.added_ms(&self.layout.focus);
        subjects.iter().map(|subject| load.bear(subject, added_ms)).collect()
    }

    /// Adds to an application's estimate what no time shows.
    fn with_risks(
        &self,
        estimate: Estimate,
        at: usize,
        point: &Point,
        busy_cores: f64,
    ) -> Estimate {
        let is_farther = self.added_ms(point) > 0.0;
        let is_busier = self.layout.scenarios[point.likely].load > 1.0;
        let count = |scenario: usize| self.outcomes[scenario].contention.deadlock_count(at);
        let today = if is_busier { 0 } else { count(self.layout.today) };
        let has_more = |scenario| (is_farther || is_busier) && count(scenario) > today;
        let scenarios = || point.range.clone().chain([point.likely]);
        let sharing = &self.workload.applications[at].model.sharing;
        let doubts = [
            (scenarios().any(has_more), Doubt::Deadlocks),
            (is_farther && !sharing.linked_servers.is_empty(), Doubt::LinkedServer),
            (is_busier && sharing.server_cores.is_none() && busy_cores > 1.0, Doubt::Cores),
        ];
        let doubt = doubts.into_iter().find_map(|(holds, doubt)| holds.then_some(doubt));
        Estimate { deadlocks: scenarios().all(has_more), doubt, ..estimate }
    }

    fn application(
        &self,
        at: usize,
        details: Details<'_>,
        (breaking_point, capacity): (Option<BreakingPoint>, Capacity),
    ) -> (Application, Option<Ledger>, Vec<ActionKind>) {
        let Self { workload, layout, question, .. } = *self;
        let (fitted, track) = (&workload.applications[at], &self.course.tracks[at]);
        let Details { watch, examples, ledger, .. } = details;
        let contention = &self.outcomes[FOCUS].contention;
        let share = self.share(at);
        let estimate = |point: &Point| {
            let overloaded = match point.likely {
                FOCUS => capacity.overloaded,
                _ => breaking_point.as_ref().is_some_and(|it| self.added_ms(point) >= it.rtt_ms),
            };
            self.with_risks(share.estimate(point, overloaded), at, point, capacity.busy_cores)
        };
        let interactive = share.interactive;
        let [recorded, likely] = [RECORDED, FOCUS].map(|scenario| share.at(scenario));
        let [least, most] = share.range(&layout.focus).span();
        let per_s = |scenario: usize| share.at(scenario).pages.per_second();
        let source = self.source(at);
        let rate = Rate { today_per_s: per_s(layout.today), moved_per_s: per_s(FOCUS) };
        let mut model = fitted.model.clone();
        if let Some(found) = model
            .sources
            .first_mut()
            .filter(|found| found.source != source && !question.live && !question.changes.groups())
        {
            found.runner_up = Some(std::mem::replace(&mut found.source, source));
            found.evidence = vec!["it predicts the second recording best".into()];
        }
        let chattiest = examples.chattiest(&fitted.name, share);
        let application = Application {
            index: at,
            name: shortened(&fitted.name),
            name_in_login: shortened(&fitted.name_in_login),
            told_apart_by: workload.capture.options.naming.told_apart(&fitted.name).cloned(),
            driver: shortened(&fitted.driver),
            databases: databases(workload, &fitted.name),
            connections: fitted.connections,
            requests: fitted.requests,
            round_trips: track.trips as u64,
            possible_commits: track.possible_commits as u64,
            interactive,
            actions: recorded.pages.count,
            span_s: recorded.extent.span() / 1e9,
            predicted_s: likely.extent.span() / 1e9,
            low_s: least / 1e9,
            high_s: most / 1e9,
            slowdown: slowdown(&likely.extent, &recorded.extent, interactive),
            recorded_action_s: recorded.extent.busy / 1e9,
            action_s: likely.extent.busy / 1e9,
            action_gain: interactive.then_some(likely.pages.gain),
            recorded_action_latency: interactive.then_some(recorded.pages.latency),
            action_latency: interactive.then_some(likely.pages.latency),
            rate: (!source.is_open() && recorded.pages.count > source.count().into())
                .then_some(rate),
            page_kinds: examples.into_kinds(fitted, share, layout, capacity.overloaded),
            times: Estimates {
                measure: share.measure(),
                recorded_s: share.seconds(RECORDED),
                today_s: share.seconds(layout.today),
                beside_s: layout.beside.map(|scenario| share.seconds(scenario)),
                focus: estimate(&layout.focus),
                runs: layout.runs.iter().map(estimate).collect(),
            },
            allowance: question.budget.map(|it| it.allows(share, layout, |at| self.added_ms(at))),
            unsure_steps: if self.tunings[at].variants.len() > 1 { track.unsure_steps } else { 0 },
            coverage: fitted.coverage.clone(),
            knock_on: watch.finish(&fitted.name),
            breaking_point,
            capacity,
            blocked_by: contention.blockers(at, workload),
            deadlocks: contention.deadlocks_of(at, workload),
            model,
        };
        (application, ledger, chattiest)
    }

    fn diagnosis(
        &self,
        ledger: &Ledger,
        applications: &[Application],
        focus: &Run,
        flush: Option<f64>,
    ) -> Diagnosis {
        let stakes = |share: Share<'_>| Stakes {
            interactive: share.interactive,
            serial: !share.parallel && share.at(RECORDED).ticks == 0,
            bought: false,
            recorded: share.waited(RECORDED),
            predicted: share.waited(FOCUS),
            beside: self.layout.beside.map(|scenario| share.waited(scenario)),
            total_rtt: focus.total_rtt_ms * 1e6 + 2.0 * Timeout::of_message(&focus.link).mean(),
            added_commit: focus.commit_latency_ms * 1e6,
            flush,
            pool: None,
        };
        let mut own = HashMap::default();
        let mut cycles = HashMap::default();
        let holders = self.holders();
        let mut locks = HashMap::default();
        for application in applications {
            let fitted = &self.workload.applications[application.index];
            let size = fitted.model.pool.under(Reading::Likely);
            let pool = size.zip(application.capacity.pool_needed).map(<[u32; 2]>::from);
            let bought = !self.question.has_code(fitted);
            own.insert(
                fitted.name.clone(),
                Stakes { pool, bought, ..stakes(self.share(application.index)) },
            );
            cycles.insert(fitted.name.clone(), fitted.cycles.as_slice());
            let bottleneck = application.capacity.bottleneck.as_ref();
            let bottleneck =
                bottleneck.filter(|it| it.resource == Resource::Lock).map(|it| &it.name);
            locks.insert(
                fitted.name.clone(),
                LockWaits { blockers: &application.blocked_by, holders: &holders, bottleneck },
            );
        }
        ledger.diagnose(&cycles, &stakes(self.whole()), &own, &locks)
    }

    /// By name, for each application that is waited for, if a diagnosis is asked for.
    fn holders(&self) -> HashMap<Text, Holders> {
        let Self { workload, question, .. } = *self;
        let mut holders = HashMap::default();
        let blocking = &self.outcomes[FOCUS].contention.blocking;
        for at in
            blocking.iter().map(|it| it.holder as usize).filter(|_| question.depth > Depth::Runs)
        {
            let name = workload.applications[at].name.clone();
            holders.entry(name).or_insert_with(|| Holders::of(workload, at, question.changes));
        }
        holders
    }

    fn concurrency(&self, applications: &[Application]) -> Concurrency {
        let pages = |counts: fn(Source) -> bool| -> u64 {
            applications
                .iter()
                .filter(|it| counts(self.source(it.index)))
                .map(|it| it.actions)
                .sum()
        };
        let chain =
            self.outcomes[FOCUS].trail.as_ref().map(|trail| trail.chain).unwrap_or_default();
        let threads = applications.iter().map(|it| self.source(it.index).count().max(1));
        Concurrency {
            threads: threads.max().unwrap_or(0),
            arrivals: pages(Source::is_open),
            timer_ticks: self.outcomes[RECORDED].all.ticks,
            on_demand: pages(Source::serves_pages),
            unsure_steps: applications.iter().map(|it| it.unsure_steps).sum(),
            chain_requests: chain.requests,
            chain_logins: chain.logins,
            chain_handovers: chain.route.handovers,
            chain_connections: chain.route.connections().to_vec(),
            chain_has_more_connections: chain.route.more,
        }
    }

    fn unmatched_hints(&self) -> Vec<String> {
        let options = &self.workload.capture.options;
        let all = &self.workload.applications;
        let known: Vec<&Text> = all.iter().flat_map(|it| [&it.name, &it.name_in_login]).collect();
        let given = options.pool_sizes.names().chain(options.hints.names());
        given.filter(|name| !known.iter().any(|known| matches(name, known))).cloned().collect()
    }

    /// Jobs may be the steps of one run, but pages and jobs share no one time.
    fn allowance(&self, applications: &[Application]) -> Option<Allowance> {
        let speaking = applications.iter().filter(|application| application.requests > 0);
        if !speaking.clone().any(|application| application.interactive) {
            return Some(
                self.question.budget?.allows(self.whole(), self.layout, |at| self.added_ms(at)),
            );
        }
        let each = speaking.filter_map(|application| application.allowance);
        each.reduce(|least, next| if next < least { next } else { least })
    }

    /// The real path as it was measured, and the whole round trip over `asked`.
    fn path(&self, asked: &AskedLink) -> (Baseline, f64) {
        let measured = Baseline {
            rtt: self.per_trip(|track| track.path).round() as Nanos,
            commit_latency: self.today.flush as Nanos,
        };
        let today = asked.baseline(measured).rtt;
        let total = match asked.is_empty() {
            true => today as f64 + self.per_trip(|track| track.recorded_rtt),
            false => asked.rtt.map_or(today, |rtt| rtt.total(today)) as f64,
        };
        (measured, total)
    }

    /// What a link adds to today's path.
    fn added_ms(&self, point: &Point) -> f64 {
        let (measured, total) = self.path(&point.asked);
        (total - point.asked.baseline(measured).rtt as f64) / 1e6
    }

    fn per_trip(&self, sum: fn(&crate::simulate::Track) -> f64) -> f64 {
        self.course.sum(sum) / self.course.sum(|track| track.trips).max(1.0)
    }

    /// The link that the busiest application was last recorded under.
    fn recorded_link(&self) -> LinkSettings {
        let tracks = self.course.tracks.iter().zip(&self.workload.applications);
        let busiest = tracks.max_by_key(|(_, application)| application.requests);
        let last = busiest.and_then(|(track, _)| track.links.last());
        last.map(|&link| self.workload.capture.tables.links[link as usize]).unwrap_or_default()
    }

    /// What the traffic in the capture's gaps would lose to `added` more of a round trip. A trace's
    /// losses are in the high scenario.
    fn hidden_by_gaps(&self, added: f64) -> f64 {
        let active = self.outcomes[RECORDED].all.extent.active();
        let rate = self.course.sum(|track| track.trips) / active.max(1.0);
        let gaps = self.workload.capture.events.gaps.iter().filter(|_| !self.question.live);
        let lost =
            gaps.filter(|gap| gap.cause != GapCause::EventsLost).map(|gap| match gap.exchanges {
                0 => gap.to.saturating_sub(gap.from) as f64 * rate,
                known => known as f64,
            });
        lost.sum::<f64>() * (added - self.per_trip(|track| track.recorded_rtt))
    }

    fn run(&self, point: &Point) -> Run {
        let asked = &point.asked;
        let (measured, total_rtt) = self.path(asked);
        let baseline = asked.baseline(measured);
        let link = if asked.is_empty() { self.recorded_link() } else { asked.settings(measured) };
        let commit = asked.commit_latency.map_or(link.commit_latency as f64, |latency| {
            latency.total(baseline.commit_latency) as f64 - baseline.commit_latency as f64
        });
        let added = total_rtt - baseline.rtt as f64;
        let hidden = self.hidden_by_gaps(added);

        let whole = self.whole();
        let interactive = whole.interactive;
        let has_pages = (0..self.course.tracks.len()).any(|at| self.share(at).interactive);
        let range = whole.range(point);
        let (recorded, likely) = (&range.recorded.extent, &range.likely.extent);
        let [least, most] = range.span();
        let [action_low, action_high] = range.pages();
        let [slowdown_low, slowdown_high] =
            range.of(|times| slowdown(&times.extent, recorded, interactive));
        let (p50s, p95s) = (range.of(|times| times.pages.latency.p50_s), range.p95());
        let [low, high] = [0, 1].map(|end| Latency { p50_s: p50s[end], p95_s: p95s[end] });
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
            slowdown: slowdown(likely, recorded, interactive),
            slowdown_low,
            slowdown_high,
            action_s: likely.busy / 1e9,
            action_slowdown: ratio(likely.busy, recorded.busy),
            action_low_s: action_low / 1e9,
            action_high_s: action_high / 1e9,
            action_latency: has_pages.then_some(range.likely.pages.latency),
            action_latency_low: has_pages.then_some(low),
            action_latency_high: has_pages.then_some(high),
            action_gain: has_pages.then_some(range.likely.pages.gain),
            link,
            as_recorded: asked.is_empty(),
            ..Run::default()
        }
    }
}

/// Those that an application's connections logged in to.
fn databases(workload: &Workload, application: &Text) -> Vec<Text> {
    let own = workload.capture.tables.peers.iter().filter(|peer| peer.application == *application);
    let names = own.map(|peer| &peer.who.database).filter(|name| !name.is_empty());
    let mut names: Vec<Text> = names.map(shortened).collect();
    names.sort_by(|a, b| a.as_str().cmp(b.as_str()));
    names.dedup();
    names
}
