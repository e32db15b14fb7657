//! A run of steps that nothing else can come between, and that is therefore one event: its
//! work, plus its trips times the round trip.

use bitcode::{Decode, Encode};
use sqlhop_capture::record::Nanos;
use sqlhop_workload::executor::Wait;
use sqlhop_workload::server::Locking;
use sqlhop_workload::table::{Checkout, Cost, Fate, Few, Step, StepKind, Tables};

use super::relief::Target;
use super::route::Route;
use super::traced::Hidden;

/// One step or more, in series.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Leg {
    /// These five are its first step's. The waits name other legs.
    pub waits: Few<Wait>,
    pub number: u64,
    pub opens: bool,
    pub connection: u64,
    pub stream: u16,

    /// `None` if it stays on that connection.
    pub(super) route: Option<Box<Route>>,
    /// Indexes [`Tables::links`].
    pub link: u32,
    /// As recorded.
    pub start: Nanos,
    pub duration: Nanos,
    pub lock_wait: Nanos,
    /// Its steps' costs, summed by what a fix can do to them. The first has its first step.
    pub parts: Few<Part>,
    pub steps: u32,
    pub requests: u32,
    pub logins: u32,
    /// Its last step's page, and how many more rounds of a job it holds before that one.
    pub page: u32,
    pub rounds_before: u32,
    /// That page's kind, whether it is a timer's, and how long it took in the recording.
    pub kind: Option<u16>,
    pub polls: bool,
    pub page_length: Nanos,
    /// No leg of its page starts after it.
    pub closes: bool,
    pub selected: bool,
    pub windowed: bool,
    pub warmed_by: u64,
    /// It is its connection's close, which is in no page.
    pub shuts: bool,
    pub reading: Nanos,
    pub checkout: Option<Checkout>,
    pub hidden: Option<Hidden>,
    pub locking: Option<Box<Locking>>,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Part {
    pub target: Target,
    pub cost: Cost,
    /// The client's work before those of its steps that are not the leg's first.
    pub pauses: f64,
}

impl Leg {
    /// One step, at `cost` if batching has changed that.
    pub fn of(step: &Step, cost: Cost, tables: &Tables) -> Self {
        let statement = tables.statement(step);
        let target = match step.place.looped {
            _ if step.kind == StepKind::Login => Target::Login,
            Some(place) => Target::Loop(place.id),
            None if statement.shape.overhead.is_some() || statement.call.kind.serves_cursor() => {
                Target::Chore(statement.call.pattern.id())
            }
            None => Target::None,
        };
        let is_sent = step.kind == StepKind::Request && step.rewrite.fate == Fate::Sent;
        Self {
            waits: step.place.waits.clone(),
            number: step.number,
            opens: step.place.opens,
            route: None,
            connection: step.connection,
            stream: step.stream,
            link: step.link,
            start: step.start,
            duration: step.duration,
            lock_wait: step.lock_wait,
            parts: Few::One(Part { target, cost, pauses: 0.0 }),
            steps: 1,
            requests: (is_sent && statement.kind.is_request()).into(),
            logins: (step.kind == StepKind::Login).into(),
            page: step.place.page,
            rounds_before: 0,
            kind: step.page.kind,
            polls: step.page.polls,
            page_length: step.page.end - step.page.start,
            closes: step.place.closes,
            selected: step.selected,
            windowed: step.windowed || cost.is_large(),
            warmed_by: step.place.warmed_by,
            shuts: false,
            reading: step.place.reading,
            checkout: step.place.checkout,
            locking: step.locking.clone(),
            hidden: Hidden::of(step, tables.peer(step)),
        }
    }

    /// Whether only its sums matter, whatever the link's round trip.
    pub fn is_plain(&self) -> bool {
        !self.windowed && self.hidden.is_none_or(|hidden| hidden.is_plain())
    }

    /// Whether `next`, the one step that follows it, can be part of it.
    pub fn can_take(&self, next: &Self) -> bool {
        let keeps_its_connection = match (self.checkout, next.checkout) {
            (Some(own), Some(other)) => !own.returns && !other.takes,
            (own, other) => own == other,
        };
        keeps_its_connection && (self.link, self.selected) == (next.link, next.selected)
    }

    /// Adds `next`, which is one step.
    pub fn take(&mut self, next: &Self) {
        let more = Part { pauses: next.waits[0].pause as f64, ..next.parts[0] };
        match self.parts.iter_mut().find(|part| part.target == more.target) {
            Some(part) => part.add(&more),
            None => self.parts.push(more),
        }
        self.duration = next.start.saturating_add(next.duration).saturating_sub(self.start);
        self.lock_wait = self.lock_wait.saturating_add(next.lock_wait);
        // Whether its worker comes free is its last step's to say.
        while self.waits.len() < next.waits.len() {
            self.waits.push(self.waits[0].clone());
        }
        for (candidate, wait) in self.waits.iter_mut().enumerate() {
            wait.frees = Wait::under(&next.waits, candidate).frees;
        }
        if self.route.is_some() || self.connection != next.connection {
            let first = || Box::new(Route::over(self.connection));
            self.route.get_or_insert_with(first).extend(&next.route());
        }
        self.steps += 1;
        self.requests += next.requests;
        self.logins += next.logins;
        self.rounds_before += u32::from(next.page != self.page);
        (self.page, self.page_length) = (next.page, next.page_length);
        self.closes = next.closes;
        if let Some((own, other)) = self.checkout.as_mut().zip(next.checkout) {
            own.returns = other.returns;
        }
    }

    pub fn route(&self) -> Route {
        self.route.as_deref().copied().unwrap_or(Route::over(self.connection))
    }

    pub fn trips(&self) -> f64 {
        self.parts.iter().map(|part| part.cost.trips).sum()
    }
}

impl Part {
    /// Sizes are left as they are: every message of a leg crosses the link at once.
    fn add(&mut self, more: &Self) {
        let (sum, cost) = (&mut self.cost, &more.cost);
        sum.trips += cost.trips;
        sum.server += cost.server;
        sum.client += cost.client;
        sum.path += cost.path;
        sum.overhead += cost.overhead;
        sum.late += cost.late;
        sum.commits += cost.commits;
        sum.possible_commits += cost.possible_commits;
        sum.request.spread += cost.request.spread;
        sum.response.spread += cost.response.spread;
        self.pauses += more.pauses;
    }
}
