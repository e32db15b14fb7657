//! An application's kinds of page, each with its times and an example.

use serde::Serialize;
use sqlhop_capture::record::Text;
use sqlhop_workload::patterns::shortened;
use sqlhop_workload::table::StepKind;
use sqlhop_workload::{Application, NamedBy};

use super::estimate::{Estimate, Share};
use super::question::{FOCUS, Layout, RECORDED};
use super::times::KindTime;
use super::waterfall::{Stage, Waterfall};
use crate::simulate::Seen;

/// The distinct statements that are kept of a kind's largest page.
const MAX_STATEMENTS: usize = 8;
/// The kinds of one application that are listed as its chattiest.
const CHATTIEST: usize = 10;

/// A route, a screen, or a type of transaction.
#[derive(Clone, Debug, Serialize)]
pub struct PageKind {
    /// Its place in [`Application::kinds`].
    #[serde(skip)]
    pub index: usize,
    pub name: Text,
    pub named_by: NamedBy,
    pub count: u64,
    /// On average, in series.
    pub round_trips: f64,
    /// Means, and 95th percentiles.
    pub today_s: f64,
    pub moved_s: f64,
    pub today_p95_s: f64,
    pub moved_p95_s: f64,
    /// Under the link that it was recorded with.
    #[serde(skip)]
    pub recorded: KindTime,
    /// The part of each of those that a web log shows to be the application's own.
    pub own_s: f64,
    /// `moved_s` with its range.
    pub moved: Estimate,
    /// Its page of median size.
    pub typical_page: Vec<Stage>,
}

/// A kind of page by its number of requests.
#[derive(Clone, Debug, Serialize)]
pub struct ActionKind {
    pub application: Text,
    pub count: u64,
    pub mean_requests: f64,
    pub most_requests: u64,
    pub mean_recorded_s: f64,
    pub mean_gain_s: f64,
    /// Those of the chattiest of them, in order of first use.
    pub statements: Vec<StatementCount>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StatementCount {
    pub text: Text,
    pub count: u64,
}

/// By kind, what its steps show.
pub(super) struct Examples(Vec<Example>);

#[derive(Clone, Default)]
struct Example {
    requests: u64,
    typical: Waterfall,
    most_requests: u64,
    largest: Vec<StatementCount>,
}

impl Examples {
    pub fn new(application: &Application) -> Self {
        Self(vec![Example::default(); application.kinds.len()])
    }

    pub fn add(&mut self, seen: &Seen<'_>, application: &Application) {
        let Seen { step, statement, .. } = *seen;
        let page = step.place.page;
        let Some(kind) = step.page.kind.map(usize::from) else { return };
        let (example, kind) = (&mut self.0[kind], &application.kinds[kind]);
        let is_request = step.kind == StepKind::Request;
        example.requests += u64::from(is_request);
        if kind.typical == Some(page) {
            example.typical.add(seen);
        }
        if kind.largest == Some(page) && is_request {
            example.most_requests += 1;
            let (known, text) = (&mut example.largest, shortened(&statement.call.pattern));
            match known.iter().position(|it| it.text == text) {
                Some(at) => known[at].count += 1,
                None if statement.is_own() && known.len() < MAX_STATEMENTS => {
                    known.push(StatementCount { text, count: 1 });
                }
                None => {}
            }
        }
    }

    /// The kinds with the most requests to a page, for an application that serves pages.
    pub fn chattiest(&self, name: &Text, share: Share<'_>) -> Vec<ActionKind> {
        let kind = |(at, example): (usize, &Example)| {
            let [recorded, moved] = [RECORDED, FOCUS].map(|scenario| share.at(scenario).kinds[at]);
            (share.interactive && recorded.count > 0).then(|| ActionKind {
                application: name.clone(),
                count: recorded.count,
                mean_requests: example.requests as f64 / recorded.count as f64,
                most_requests: example.most_requests,
                mean_recorded_s: recorded.mean_s,
                mean_gain_s: moved.mean_s - recorded.mean_s,
                statements: example.largest.clone(),
            })
        };
        let mut kinds: Vec<ActionKind> = self.0.iter().enumerate().filter_map(kind).collect();
        kinds.sort_by(|a, b| b.mean_requests.total_cmp(&a.mean_requests));
        kinds.truncate(CHATTIEST);
        kinds
    }

    /// The commonest first. If the application is `overloaded`, so is every kind.
    pub fn into_kinds(
        self,
        application: &Application,
        share: Share<'_>,
        layout: &Layout,
        overloaded: bool,
    ) -> Vec<PageKind> {
        let range = share.range(&layout.focus);
        let kind = |(index, example): (usize, Example)| {
            let kind = &application.kinds[index];
            let [today, moved] = [layout.today, FOCUS].map(|at| share.at(at).kinds[index]);
            let [low_s, high_s] = range.kind(index);
            (today.count > 0).then(|| PageKind {
                index,
                name: kind.name.clone(),
                named_by: kind.named_by,
                count: today.count,
                round_trips: moved.round_trips,
                today_s: today.mean_s,
                moved_s: moved.mean_s,
                today_p95_s: today.p95_s,
                moved_p95_s: moved.p95_s,
                recorded: share.at(RECORDED).kinds[index],
                own_s: kind.own_s,
                moved: Estimate {
                    low_s,
                    likely_s: moved.mean_s,
                    high_s,
                    overloaded,
                    ..Estimate::default()
                },
                typical_page: example.typical.stages,
            })
        };
        let mut kinds: Vec<PageKind> = self.0.into_iter().enumerate().filter_map(kind).collect();
        kinds.sort_by_key(|kind| std::cmp::Reverse(kind.count));
        kinds
    }
}
