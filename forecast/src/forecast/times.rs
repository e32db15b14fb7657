//! How long the chosen steps take under one scenario: from first to last, and page by page.

use bitcode::{Decode, Encode};
use foldhash::HashMap;
use rayon::prelude::*;
use serde::Serialize;
use sqlhop_capture::record::Nanos;
use sqlhop_workload::executor::Cause;
use sqlhop_workload::table::{Spool, Store};
use sqlhop_workload::{Application, Overlap, is_sampled};

use super::chain::{Chain, Chains};
use super::extent::Extent;
use crate::simulate::{Contention, Latency, Leg, Scenario, Stage, Timing, Watcher};

/// A percentile's range holds nine samples in ten. This is that many standard deviations.
const CONFIDENCE: f64 = 1.645;
/// A thread runs at most this many scenarios by turns, since each holds all that is in progress.
const MOST_TOGETHER: usize = 3;

/// What one scenario gave.
#[derive(Default)]
pub(super) struct Outcome {
    /// In the order of the cast that was run.
    pub applications: Vec<Times>,
    /// Its pages are those of the applications that serve any.
    pub all: Times,
    pub contention: Contention,
    /// The most legs in progress at once, or 0 below [`Detail::Peak`].
    pub peak: u64,
    /// Only for a scenario that is followed in detail.
    pub trail: Option<Trail>,
}

#[derive(Clone, Default)]
pub(super) struct Times {
    pub extent: Extent,
    /// The steps of timers, which `extent` has too once [`Outcome::add_polls`] is done.
    polls: Extent,
    /// If it has timers: how long they went on after its work, unless they did not stop with it.
    tail: Option<Option<f64>>,
    pub ticks: u64,
    pub pages: PageTimes,
    /// By kind.
    pub kinds: Vec<KindTime>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct PageTimes {
    pub count: u64,
    /// When the first began and the last ended. A pool's chores may go on long before and after.
    during: Option<[f64; 2]>,
    pub latency: Latency,
    /// Where the p95 of another sample of as many pages would lie, in seconds.
    pub p95_range: [f64; 2],
    pub gain: Gain,
    /// As a capture would show them, which is without the wait for a first connection: the range of
    /// their p95, and their sum in nanoseconds.
    pub seen_p95_range: [f64; 2],
    pub seen: f64,
}

/// What each page waits longer than it did. A negative figure is a shorter wait.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Gain {
    pub p50_s: f64,
    pub p95_s: f64,
    pub worst_s: f64,
}

/// The pages of one kind under one scenario.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct KindTime {
    pub count: u64,
    pub mean_s: f64,
    pub p95_s: f64,
    /// On average, in series. It is known only for the link that is diagnosed.
    #[serde(skip)]
    pub round_trips: f64,
}

/// What is kept of a scenario that is followed in detail.
pub(super) struct Trail {
    /// By application: each leg's timing, and its number of steps.
    pub timings: Vec<Spool<(Timing, u32)>>,
    /// The chain of steps that sets the finish.
    pub chain: Chain,
    finish: f64,
    chains: Vec<Chains>,
}

/// Watches a run.
struct Tally<'a> {
    cast: Vec<&'a Application>,
    each: Vec<Gathered>,
    all: Option<Times>,
    sample: Spool<PageTime>,
    peak: Option<Overlap>,
    trail: Option<Trail>,
}

#[derive(Default)]
struct Gathered {
    times: Times,
    open: HashMap<u32, OpenPage>,
    worst_gain: Option<f64>,
}

#[derive(Clone, Copy)]
struct OpenPage {
    start: f64,
    end: f64,
    /// What it waited before it reached the wire.
    unseen: f64,
    /// The round trips of the chain that leads to its start, and to its end.
    trips: [f64; 2],
    /// As [`Leg::rounds_before`].
    rounds_before: u32,
}

/// In seconds.
#[derive(Clone, Copy, Encode, Decode)]
struct PageTime {
    /// Its application's place in the cast, and its number there.
    application: u16,
    number: u32,
    kind: u16,
    length: f32,
    unseen: f32,
    gain: f32,
}

/// How much of an [`Outcome`] is worked out.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Detail {
    /// Each application's times.
    Applications,
    /// Those of all together too,
    Whole,
    /// and their peak,
    Peak,
    /// and a [`Trail`].
    Trail,
}

/// A scenario that has been run before, or one that is to be.
pub(super) enum Run<'a> {
    Known(Box<Outcome>),
    New(&'a Scenario, Detail),
}

/// Gives each run's outcome, and shares those that are new among so many `threads`. The first is the
/// recording. A trail is given to `follow` as soon as it is there, while other runs go on.
pub(super) fn complete(
    stage: Stage<'_>,
    runs: Vec<Run<'_>>,
    threads: usize,
    follow: impl Fn(&Trail) + Sync,
) -> Vec<Outcome> {
    let new = runs.iter().filter_map(|run| match run {
        Run::Known(_) => None,
        Run::New(scenario, detail) => Some((*scenario, *detail)),
    });
    let new: Vec<_> = new.collect();
    let groups = new.len().div_ceil(MOST_TOGETHER).next_multiple_of(threads);
    let group = |at: usize| &new[at * new.len() / groups..(at + 1) * new.len() / groups];
    let groups = (0..groups).into_par_iter().with_max_len(1).map(group);
    let new = groups.flat_map_iter(|group| run_together(stage, group));
    let new: Vec<Outcome> = new.inspect(|outcome| outcome.trail.iter().for_each(&follow)).collect();

    let mut new = new.into_iter();
    let mut outcomes: Vec<Outcome> = Vec::with_capacity(runs.len());
    let mut tails = None;
    for run in runs {
        let (mut outcome, is_new) = match run {
            Run::Known(outcome) => (*outcome, false),
            Run::New(..) => (new.next().expect("each new run gave an outcome"), true),
        };
        let tails = tails.get_or_insert_with(|| outcome.tails());
        if is_new {
            outcome.add_polls(tails);
        }
        outcomes.push(outcome);
    }
    outcomes
}

fn run_together(stage: Stage<'_>, group: &[(&Scenario, Detail)]) -> Vec<Outcome> {
    let store = stage.workload.capture.store.fresh();
    let runs =
        group.iter().map(|&(scenario, detail)| (scenario, Tally::new(stage, detail, &store)));
    let mut runs: Vec<_> = runs.collect();
    let contentions = stage.run(&mut runs);
    runs.into_iter().zip(contentions).map(|((_, tally), met)| tally.finish(met)).collect()
}

impl Outcome {
    /// A copy without its trail.
    pub fn summary(&self) -> Self {
        Self {
            applications: self.applications.clone(),
            all: self.all.clone(),
            contention: self.contention.clone(),
            peak: self.peak,
            trail: None,
        }
    }

    /// What some of its applications gave, as [`Detail::Applications`] has it.
    pub fn of_cast(&self, cast: &[usize]) -> Self {
        let applications = cast.iter().map(|&at| self.applications[at].clone()).collect();
        Self { applications, ..Self::default() }
    }

    fn tails(&self) -> Vec<Option<Option<f64>>> {
        self.applications.iter().chain([&self.all]).map(|times| times.tail).collect()
    }

    /// Adds the timers' steps to every extent, given the recording's `tails`. A poller that stopped
    /// with the job would stop with it again, sooner or later.
    fn add_polls(&mut self, tails: &[Option<Option<f64>>]) {
        for (times, tail) in self.applications.iter_mut().chain([&mut self.all]).zip(tails) {
            if let Some(tail) = tail {
                times.extent.add_polls(&times.polls, *tail);
            }
        }
    }
}

impl<'a> Tally<'a> {
    fn new(stage: Stage<'a>, detail: Detail, store: &Store) -> Self {
        let cast: Vec<_> = stage.cast.iter().map(|&at| &stage.workload.applications[at]).collect();
        let gathered = |application: &&Application| {
            let kinds = vec![KindTime::default(); application.kinds.len()];
            Gathered { times: Times { kinds, ..Times::default() }, ..Gathered::default() }
        };
        Self {
            each: cast.iter().map(gathered).collect(),
            cast,
            sample: Spool::new(store),
            all: (detail != Detail::Applications).then(Times::default),
            peak: (detail >= Detail::Peak).then(Overlap::default),
            trail: (detail == Detail::Trail).then(|| Trail::new(stage)),
        }
    }

    fn finish(mut self, contention: Contention) -> Outcome {
        let mut samples = vec![Vec::new(); self.each.len()];
        for page in self.sample.blocks().flatten() {
            samples[usize::from(page.application)].push(page);
        }
        let all = self.all.take().map(|all| self.together(all, &samples)).unwrap_or_default();
        let each = self.each.into_iter().zip(&samples);
        let applications = each.map(|(gathered, sample)| gathered.finish(sample.iter())).collect();
        let peak = self.peak.map_or(0, |peak| peak.most.into());
        Outcome { applications, all, contention, peak, trail: self.trail }
    }

    /// Adds every application's pages to the extents of `all`.
    fn together(&self, mut all: Times, samples: &[Vec<PageTime>]) -> Times {
        let each = || self.cast.iter().map(|it| it.serves_pages()).zip(&self.each);
        let any_site = each().any(|(is_site, it)| is_site && it.times.pages.count > 0);
        let mut of_all = Gathered::default();
        for (is_site, gathered) in each() {
            all.extent.busy += gathered.times.extent.busy;
            all.polls.busy += gathered.times.polls.busy;
            all.ticks += gathered.times.ticks;
            if is_site || !any_site {
                all.pages.count += gathered.times.pages.count;
                of_all.worst_gain =
                    of_all.worst_gain.into_iter().chain(gathered.worst_gain).reduce(f64::max);
            }
        }
        of_all.times = all;
        // A page of any site has the same chance to be in the sample.
        let sites = || self.cast.iter().zip(samples).filter(|(it, _)| it.serves_pages());
        let share = sites().map(|(site, _)| site.sampled_share()).fold(1.0, f64::min);
        of_all.finish(sites().flat_map(|it| it.1).filter(|page| is_sampled(page.number, share)))
    }
}

impl PageTimes {
    pub fn per_second(&self) -> f64 {
        self.during.map_or(0.0, |[first, last]| self.count as f64 * 1e9 / (last - first).max(1.0))
    }
}

impl Times {
    fn find_tail(&self) -> Option<Option<f64>> {
        let period = Some(self.polls.span()).filter(|&span| span > 0.0)? / self.ticks.max(1) as f64;
        let tail = self.extent.outlasted_by(&self.polls);
        Some((tail <= 2.0 * period).then_some(tail.max(0.0)))
    }

    fn extent_for(&mut self, polls: bool) -> &mut Extent {
        if polls { &mut self.polls } else { &mut self.extent }
    }
}

impl Trail {
    fn new(stage: Stage<'_>) -> Self {
        let tracks = stage.cast.iter().map(|&at| &stage.course.tracks[at]);
        let store = stage.workload.capture.store.fresh();
        Self {
            timings: tracks.clone().map(|_| Spool::new(&store)).collect(),
            chain: Chain::default(),
            finish: f64::NEG_INFINITY,
            chains: tracks.map(|track| Chains::new(track.reach)).collect(),
        }
    }
}

impl Watcher for Tally<'_> {
    #[inline]
    fn ended(&mut self, application: usize, leg: &Leg, timing: &Timing) {
        if !leg.selected {
            return;
        }
        let polls = leg.polls;
        self.each[application].times.extent_for(polls).add(timing);
        let Some(all) = &mut self.all else { return };
        all.extent_for(polls).add(timing);
        if let Some(peak) = &mut self.peak {
            peak.add((timing.start + f64::from(timing.pool_wait)) as Nanos, timing.end as Nanos);
        }
    }

    #[inline]
    fn retired(&mut self, at: usize, leg: &Leg, timing: &Timing, cause: Cause) {
        let application = self.cast[at];
        let mut trips = [0.0; 2];
        if let Some(trail) = &mut self.trail {
            trail.timings[at].push((*timing, leg.steps));
            let chains = trail.chains[at].extend(leg, cause);
            trips = chains.map(|chain| chain.trips);
            if leg.selected && timing.end > trail.finish && !leg.polls {
                trail.finish = timing.end;
                trail.chain = chains[1];
            }
        }
        if leg.shuts {
            return;
        }
        let gathered = &mut self.each[at];
        let mut page = if leg.opens { None } else { gathered.open.remove(&leg.page) };
        if leg.selected {
            let start = timing.start - timing.pause;
            let (unseen, rounds_before) = (timing.pool_wait.into(), leg.rounds_before);
            let new = OpenPage { start, end: start, unseen, trips, rounds_before };
            let page = page.get_or_insert(new);
            if timing.end >= page.end {
                page.end = timing.end;
                page.trips[1] = trips[1];
            }
        }
        match page {
            Some(page) if leg.closes => {
                gathered.add(application, leg, &page);
                if is_sampled(leg.page, application.sampled_share())
                    && let Some(time) = page.time(application, leg)
                {
                    self.sample.push(PageTime { application: at as u16, ..time });
                }
            }
            Some(page) => drop(gathered.open.insert(leg.page, page)),
            None => {}
        }
    }
}

impl OpenPage {
    /// How much longer it took than in the recording, in nanoseconds. `last` is the leg that closes
    /// it. Of several rounds, only the sum is known.
    fn gain(&self, last: &Leg) -> Option<f64> {
        (self.rounds_before == 0).then_some(self.end - self.start - last.page_length as f64)
    }

    fn time(&self, application: &Application, last: &Leg) -> Option<PageTime> {
        let (kind, gain) = (last.kind?, self.gain(last)?);
        let own = application.kinds[usize::from(kind)].own_s * 1e9;
        let [length, unseen, gain] =
            [self.end - self.start + own, self.unseen + own, gain].map(|time| (time / 1e9) as f32);
        Some(PageTime { application: 0, number: last.page, kind, length, unseen, gain })
    }
}

impl Gathered {
    /// `last` is the leg that closes it.
    fn add(&mut self, application: &Application, last: &Leg, page: &OpenPage) {
        let count = u64::from(page.rounds_before) + 1;
        let length = page.end - page.start;
        let times = &mut self.times;
        times.ticks += if last.polls { count } else { 0 };
        // Nobody waits for a site's keep-alives, or for the logins that fill its pool.
        if last.kind.is_some() || !application.serves_pages() {
            times.extent_for(last.polls).busy += length;
        }
        let Some(kind) = last.kind else { return };
        let own_s = application.kinds[usize::from(kind)].own_s;
        let of_kind = &mut times.kinds[usize::from(kind)];
        of_kind.count += count;
        of_kind.mean_s += length * 1e-9 + own_s * count as f64;
        of_kind.round_trips += page.trips[1] - page.trips[0];
        times.pages.count += count;
        let [from, to] = times.pages.during.unwrap_or([page.start, page.end]);
        times.pages.during = Some([from.min(page.start), to.max(page.end)]);
        times.pages.seen += length - page.unseen;
        if page.gain(last) > self.worst_gain {
            self.worst_gain = page.gain(last);
        }
    }

    fn finish<'a>(self, sample: impl Iterator<Item = &'a PageTime> + Clone) -> Times {
        let Self { mut times, worst_gain, .. } = self;
        times.tail = times.find_tail();
        let all = |figure: fn(&PageTime) -> f32| sample.clone().map(figure).collect::<Vec<_>>();
        let mut lengths = all(|page| page.length);
        let mut gains = all(|page| page.gain);
        let [p50_s, p95_s] = [0.5, 0.95].map(|share| percentile(&mut lengths, share));
        times.pages.latency = Latency { p50_s, p95_s };
        times.pages.p95_range = p95_range(&mut lengths);
        times.pages.seen_p95_range = p95_range(&mut all(|page| page.length - page.unseen));
        let [p50_s, p95_s] = [0.5, 0.95].map(|share| percentile(&mut gains, share));
        times.pages.gain =
            Gain { p50_s, p95_s, worst_s: (worst_gain.unwrap_or(0.0) / 1e9).max(p95_s) };

        let mut by_kind = vec![Vec::new(); times.kinds.len()];
        for page in sample {
            if let Some(lengths) = by_kind.get_mut(usize::from(page.kind)) {
                lengths.push(page.length);
            }
        }
        for (kind, mut lengths) in times.kinds.iter_mut().zip(by_kind) {
            kind.mean_s /= kind.count.max(1) as f64;
            kind.round_trips /= kind.count.max(1) as f64;
            kind.p95_s =
                if lengths.is_empty() { kind.mean_s } else { percentile(&mut lengths, 0.95) };
        }
        times
    }
}

/// By nearest rank, or 0 if there are none. It reorders them.
fn percentile(values: &mut [f32], share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    let rank = ((share * values.len() as f64).ceil() as usize).saturating_sub(1).min(last);
    (*values.select_nth_unstable_by(rank, f32::total_cmp).1).into()
}

/// What resampling the pages would give: the number below the true p95 is binomial.
fn p95_range(values: &mut [f32]) -> [f64; 2] {
    let doubt = CONFIDENCE * (0.95 * 0.05 / values.len().max(1) as f64).sqrt();
    [0.95 - doubt, 0.95 + doubt].map(|share| percentile(values, share))
}
