//! A workload's steps as legs, which every scenario then runs.

use std::collections::VecDeque;

use foldhash::HashMap;
use sqlhop_workload::executor::{Cue, Lead, StepId, Wait};
use sqlhop_workload::patterns::IDLE;
use sqlhop_workload::table::{Column, Few, Shelved, Spool, Step, StepKind, Store};
use sqlhop_workload::{Application, Changed, Workload, is_sampled, largest_first};

use super::batching::Batching;
use super::leg::Leg;
use super::scenario::Today;

/// What all scenarios of one question share.
pub struct Course {
    /// By application.
    pub tracks: Vec<Track>,
}

/// One application's legs, and sums over the steps that the filters choose.
pub struct Track {
    /// In order of start.
    pub legs: Spool<Leg>,
    /// By the id of a step, that of its leg.
    pub leg_of: Shelved<u32>,
    /// The furthest back that a leg waits for another.
    pub reach: u64,
    pub trips: f64,
    pub possible_commits: f64,
    /// Summed over round trips: the real path, the recording proxy, and the recorded link.
    pub path: f64,
    pub proxy: f64,
    pub recorded_rtt: f64,
    /// The client's and the server's own time, without queueing.
    pub work: f64,
    /// The part of that between a job's rounds.
    pub between_rounds: f64,
    pub quickest: f64,
    /// The links that they were recorded under, the last one last. They index `Tables::links`.
    pub links: Vec<u32>,
    /// Steps that wait for something else under another candidate.
    pub unsure_steps: u64,
    /// One of its steps, chosen or not, has to do with a lock that another wants.
    pub locks: bool,
}

/// Makes one track.
struct Builder<'a> {
    workload: &'a Workload,
    application: &'a Application,
    track: Track,
    leg_of: Column<u32>,
    fuses: bool,
    /// The legs that are not yet stored, each with whether it may grow.
    open: VecDeque<(Leg, bool)>,
    /// By connection whose close may matter, its latest leg.
    latest: HashMap<u64, StepId>,
    /// The latest legs that asked for a worker, as many as there may be workers.
    askers: VecDeque<StepId>,
    workers: usize,
}

impl Course {
    /// Without `fuses` each step is a leg, as live replay needs, and a link on which even a small
    /// message's size matters.
    pub fn new(workload: &Workload, changes: Changed, today: Today, fuses: bool) -> Self {
        let store = workload.capture.store.fresh();
        let track = |&application: &usize| {
            let sources = workload.applications[application].candidates.iter();
            let mut builder = Builder {
                workload,
                application: &workload.applications[application],
                track: Track::new(&store),
                leg_of: Column::new(&store),
                fuses,
                open: VecDeque::new(),
                latest: HashMap::default(),
                askers: VecDeque::new(),
                workers: sources.map(|source| source.count() as usize).max().unwrap_or(0),
            };
            let mut batching = Batching::new(today);
            workload.each_step(application, changes, |step| builder.add(step, &mut batching));
            builder.finish()
        };
        let applications: Vec<usize> = (0..workload.applications.len()).collect();
        let tracks =
            largest_first(&applications, |&at| workload.applications[at].step_count(), track);
        Self { tracks }
    }

    /// A sum over all applications.
    pub fn sum(&self, figure: impl Fn(&Track) -> f64) -> f64 {
        self.tracks.iter().map(figure).sum()
    }
}

impl Track {
    fn new(store: &Store) -> Self {
        Self {
            legs: Spool::new(store),
            leg_of: Column::new(store).shelve(),
            reach: 1,
            trips: 0.0,
            possible_commits: 0.0,
            path: 0.0,
            proxy: 0.0,
            recorded_rtt: 0.0,
            work: 0.0,
            between_rounds: 0.0,
            quickest: f64::INFINITY,
            links: Vec::new(),
            unsure_steps: 0,
            locks: false,
        }
    }
}

impl Builder<'_> {
    fn add(&mut self, step: &Step, batching: &mut Batching) {
        let capture = &self.workload.capture;
        let has_locking = step.locking.is_some();
        self.track.locks |= has_locking;
        if step.kind == StepKind::Close {
            return self.close(step, has_locking);
        }
        if !step.kind.is_work() {
            return;
        }
        let mut leg = Leg::of(step, batching.cost(step), &capture.tables);
        if step.selected {
            self.count(step, leg.trips());
        }
        for wait in leg.waits.iter_mut() {
            wait.renumber(|id| self.leg_of.get(id as u32).into());
        }
        let is_plain = self.fuses && leg.is_plain() && !has_locking;
        let first_open = self.track.legs.len() as u64;
        let before = match leg.waits[0].cue {
            Cue::End(id) => id.checked_sub(first_open).map(|at| (id, at as usize)),
            _ => None,
        };
        // A leg that is kept open holds up all after it, so none grows for long.
        let goes_on = |leg: &Leg| is_plain && step.place.leads_on && leg.duration < IDLE;
        let mut id = first_open + self.open.len() as u64;
        if let Some((other, at)) = before
            && let Some((growing, may_grow @ true)) = self.open.get_mut(at)
        {
            *may_grow = false;
            let is_work = leg.waits[0].lead == Lead::Work;
            // A close frees its session's locks once the last leg on its connection has ended.
            let may_move = !self.track.locks;
            if is_plain
                && is_work
                && (may_move || growing.connection == leg.connection)
                && growing.can_take(&leg)
                && are_timed_as_one(self.application, growing, &leg)
            {
                growing.take(&leg);
                *may_grow = goes_on(growing);
                id = other;
            }
        }
        if id == first_open + self.open.len() as u64 {
            let may_grow = goes_on(&leg);
            self.push(leg, may_grow);
        }
        self.leg_of.push(id as u32);
        if step.windowed || self.track.locks {
            self.latest.insert(step.connection, id);
        }
        while let Some((leg, _)) = self.open.pop_front_if(|(_, may_grow)| !*may_grow) {
            self.track.legs.push(leg);
        }
    }

    /// A close is simulated only where it frees locks, or the state of a window.
    fn close(&mut self, step: &Step, has_locking: bool) {
        let latest = self.latest.remove(&step.connection);
        if let Some(latest) = latest.filter(|_| has_locking || step.windowed) {
            let mut leg = Leg::of(step, Default::default(), &self.workload.capture.tables);
            leg.waits = Few::One(Wait::new(Cue::End(latest), step.wait().pause, Lead::Idle));
            self.push(Leg { shuts: true, selected: false, ..leg }, false);
        }
    }

    #[inline]
    fn push(&mut self, leg: Leg, may_grow: bool) {
        let id = (self.track.legs.len() + self.open.len()) as u64;
        let mut earliest = leg.waits.iter().flat_map(Wait::steps).min();
        if leg.waits.iter().any(|wait| wait.cue == Cue::Worker) {
            // It must be there once any of the workers comes free.
            earliest =
                earliest.into_iter().chain([self.askers.front().copied().unwrap_or(0)]).min();
            self.askers.push_back(id);
            self.askers.drain(..self.askers.len().saturating_sub(self.workers));
        }
        self.track.reach = self.track.reach.max(id.saturating_sub(earliest.unwrap_or(id)));
        match may_grow || !self.open.is_empty() {
            true => self.open.push_back((leg, may_grow)),
            false => self.track.legs.push(leg),
        }
    }

    fn count(&mut self, step: &Step, trips: f64) {
        let (track, cost) = (&mut self.track, &step.cost);
        let wait = step.wait();
        track.trips += trips;
        track.possible_commits += cost.possible_commits;
        track.path += trips * cost.path_rtt;
        track.proxy += cost.overhead;
        track.recorded_rtt += trips * self.workload.capture.tables.link(step).rtt as f64;
        track.unsure_steps += u64::from(step.place.waits.len() > 1);
        if step.kind == StepKind::Request {
            let pause = if wait.lead == Lead::Work { wait.pause as f64 } else { 0.0 };
            track.work += pause + cost.client + cost.server + cost.late;
            track.between_rounds += if step.place.opens { pause } else { 0.0 };
            track.quickest = track.quickest.min(step.duration as f64);
        }
        if track.links.last() != Some(&step.link) {
            track.links.retain(|&link| link != step.link);
            track.links.push(step.link);
        }
    }

    fn finish(mut self) -> Track {
        for (leg, _) in self.open {
            self.track.legs.push(leg);
        }
        Track { leg_of: self.leg_of.shelve(), ..self.track }
    }
}

/// Whether no page's time needs `leg` and `next` apart. Percentiles use only a sample of the rounds of a
/// very long job. Those in between are needed only as a sum, so a run of one kind can be one leg.
fn are_timed_as_one(application: &Application, leg: &Leg, next: &Leg) -> bool {
    let sort = |leg: &Leg| {
        (!is_sampled(leg.page, application.sampled_share())).then_some((leg.kind, leg.polls))
    };
    leg.page == next.page
        || leg.opens && leg.closes && sort(leg).is_some_and(|it| sort(next) == Some(it))
}
