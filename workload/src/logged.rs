//! Gives an application's pages the routes and the times that web logs have for them.

use serde::Serialize;
use sqlhop_capture::record::{Nanos, Text, seconds};

use crate::application::Application;
use crate::pages::NamedBy;
use crate::routes::Route;
use crate::web_log::{Span, WebLog, align};
use crate::workload::Workload;

/// How a web log fits a capture.
#[derive(Clone, Debug, Serialize)]
pub struct LogFit {
    pub application: Text,
    /// The requests that the log has from the time of the capture, and those that were found as pages.
    pub logged: u64,
    pub found: u64,
    /// How far the log's clock is ahead of the capture's.
    pub offset_s: f64,
}

impl Workload {
    /// Its first and last moments in seconds since 1970, where its times count from `start_unix`.
    pub fn wall_clock_s(&self, start_unix: Nanos) -> [f64; 2] {
        let ends = self.applications.iter().filter_map(|application| Some(application.during?[1]));
        let end = ends.max().unwrap_or(self.origin);
        [self.origin, end].map(|at| seconds(start_unix) + seconds(at))
    }

    /// Lays each of `logs` over the application that it fits best, if any. Several may be of one
    /// application, as a web farm's are.
    pub fn name_pages(&mut self, logs: &[WebLog], start_unix: Nanos) -> Vec<Option<LogFit>> {
        let no_routes = |application: &Application| vec![None; application.pages.len() as usize];
        let mut routes: Vec<Vec<Option<Route>>> = self.applications.iter().map(no_routes).collect();
        let fit = |log: &WebLog| {
            let each = self.applications.iter().zip(&routes).enumerate();
            let fits = each.filter_map(|(at, (application, routes))| {
                let (places, spans) = unnamed_pages(application, routes, seconds(start_unix));
                Some((at, places, align(log, &spans)?))
            });
            let (at, places, best) = fits.max_by(|a, b| a.2.evidence.total_cmp(&b.2.evidence))?;
            let names: Vec<Text> = log.routes.iter().map(|route| route.as_str().into()).collect();
            for (page, served) in places.into_iter().zip(&best.served) {
                routes[at][page] = served
                    .map(|it| Route { name: names[it.route as usize].clone(), own_s: it.own_s });
            }
            Some(LogFit {
                application: self.applications[at].name.clone(),
                logged: best.logged,
                found: best.served.iter().flatten().count() as u64,
                offset_s: best.offset_s,
            })
        };
        let fits = logs.iter().map(fit).collect();
        let scratch = self.capture.store.fresh();
        for (application, routes) in self.applications.iter_mut().zip(routes) {
            let pages =
                application.pages.open().iter().filter(|(_, page)| page.kind.is_some()).count();
            let coverage = routes.iter().flatten().count() as f64 / pages.max(1) as f64;
            application.sort_by_route(routes.iter().cloned(), NamedBy::WebLog, coverage, &scratch);
        }
        fits
    }
}

/// The pages that have no route yet, by their places and as times since 1970.
fn unnamed_pages(
    application: &Application,
    routes: &[Option<Route>],
    start_s: f64,
) -> (Vec<usize>, Vec<Span>) {
    let pages = application.pages.open();
    let unnamed =
        pages.iter().map(|(at, page)| (at as usize, page)).filter(|(at, _)| routes[*at].is_none());
    let spans = unnamed.filter_map(|(at, page)| {
        let [start_s, end_s] = [page.start, page.end].map(|time| start_s + seconds(time));
        Some((at, Span { start_s, end_s, kind: page.kind?.into() }))
    });
    spans.unzip()
}
