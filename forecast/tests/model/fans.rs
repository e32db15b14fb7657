//! Pages that send queries side by side.

use sqlhop_capture::record::Nanos;
use sqlhop_workload::{Hint, Source};

use crate::loads::site;
use crate::threads::{arrivals, fill_pool, workers};
use crate::world::Op::*;
use crate::world::{MS, Op, Query, S, US, query, repeat};
use crate::{answer, answer_with, ask, check_over, hinted, rtt};

const PAGES: usize = 150;
const RTT: Nanos = 20 * MS;

/// A site with two kinds of page, which take a connection from the pool for each query.
#[derive(Clone, Copy, Debug)]
struct Shape {
    /// By stage of a page, the queries that it sends side by side.
    stages: [usize; 3],
    /// The pool tests each connection before it lends it.
    pings: bool,
    /// A stage's queries differ only in their values.
    alike: bool,
}

impl Shape {
    fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for stages in [[3, 1, 1], [1, 2, 1], [1, 6, 1], [1, 1, 4], [2, 1, 3]] {
            for (pings, alike) in [(false, false), (true, false), (false, true)] {
                all.push(Self { stages, pings, alike });
            }
        }
        all
    }

    fn page(self, random: &mut fastrand::Rng) -> Vec<Op> {
        let kind = random.usize(..2);
        repeat(self.stages.len(), |stage| {
            workers(self.stages[stage], |branch| {
                let name =
                    format!("SELECT t{kind}_{stage}_{}", if self.alike { 0 } else { branch });
                let own = Run(Query { server: random.u64(MS..3 * MS), ..query(&name) });
                let ping = self.pings.then(|| Run(query("SELECT ?")));
                [Some(Borrow), ping, Some(own), Some(Release)].into_iter().flatten().collect()
            })
        })
    }

    /// Its pages must be counted, and each gain the round trips of one branch for every stage.
    #[track_caller]
    fn assert_is_understood(self, load: Vec<Op>, source: Source) {
        let world = site([fill_pool(40), vec![Sleep(2 * S)], load].concat());
        let site = &answer(&world.record(rtt(0)).records, &ask(rtt(RTT))).applications[0];
        assert_eq!(site.model.source(), Some(source), "{self:?}");
        assert!(site.actions.abs_diff(PAGES as u64) <= 3, "{self:?}: {} pages", site.actions);
        let trips = site.action_gain.unwrap().p50_s * S as f64 / RTT as f64;
        let expected = if self.pings { 6.0 } else { 3.0 };
        assert!((trips - expected).abs() < 0.1, "{self:?}: {trips} round trips");
    }
}

#[test]
fn a_steady_loads_pages_stay_whole() {
    for shape in Shape::all() {
        for period in [12 * MS, 100 * MS] {
            let mut random = fastrand::Rng::with_seed(period);
            let tick = |number: usize| {
                let due = number as Nanos * period + random.u64(..700 * US);
                vec![Until(due), Spawn(shape.page(&mut random))]
            };
            shape.assert_is_understood(vec![Spawn(repeat(PAGES, tick))], Source::Schedule);
        }
    }
}

#[test]
fn pages_that_arrive_at_random_stay_whole() {
    for shape in Shape::all() {
        let page = shape.page(&mut fastrand::Rng::with_seed(1));
        shape.assert_is_understood(arrivals(0, PAGES, 200 * MS, &page), Source::Arrivals);
    }
}

#[test]
fn a_job_that_fans_out_is_forecast_by_its_slowest_branches() {
    for shape in Shape::all() {
        let mut random = fastrand::Rng::with_seed(1);
        check_over(
            &site([fill_pool(8), repeat(40, |_| shape.page(&mut random))].concat()),
            rtt(0),
            rtt(RTT),
            0.02,
        );
    }
}

#[test]
fn a_request_follows_its_ping_however_busy_the_pool_is() {
    let checkout = [Borrow, Run(query("SELECT ?")), Run(query("SELECT item")), Release];
    let load = arrivals(0, 2000, 25 * US, &checkout);
    let records = site([fill_pool(60), vec![Sleep(2 * S)], load].concat()).record(rtt(0)).records;
    let answer = answer_with(&records, &hinted(Hint::Arrivals(None)), &ask(rtt(RTT)));
    let trips = (answer.runs[0].action_s - answer.action_s) * S as f64 / RTT as f64;
    assert!(answer.actions <= 2000, "{} pages", answer.actions);
    assert!((trips / 4000.0 - 1.0).abs() < 0.05, "{trips} round trips");
}
