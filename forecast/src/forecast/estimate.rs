//! The one time by which an application is judged, over every link of a forecast.

use serde::Serialize;

use super::extent::ratio;
use super::question::{Point, RECORDED};
use super::range::Range;
use super::times::{Outcome, Times};

/// What that time is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The time within which 95% of its pages are served.
    PageP95,
    /// From its first request to its last.
    #[default]
    Job,
    /// That less its idle gaps, for a job that is mostly idle: they would hide any slowdown.
    ActiveTime,
}

/// That time over one link, with its range.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Estimate {
    pub low_s: f64,
    pub likely_s: f64,
    pub high_s: f64,
    /// The highest scenario's time over the lowest's, without the doubts of the sample and of noise.
    #[serde(skip)]
    pub disagreement: f64,
    /// It cannot keep up, so the time grows with the length of the recording.
    pub overloaded: bool,
    /// One of the kinds of page that are held to a target misses it, whatever this time does.
    pub typical_misses: bool,
    /// Its transactions would deadlock more often than today, at both ends of the range.
    pub deadlocks: bool,
    /// Why even a range within a target would not show that it meets it.
    pub doubt: Option<Doubt>,
}

/// What may go wrong over a link that no time in the range shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// Its transactions deadlock in part of the range.
    Deadlocks,
    /// It reaches a linked server, by round trips that are left out.
    LinkedServer,
    /// The load that was asked for needs several cores, and the server's are not known.
    Cores,
}

/// One application's, as recorded and over the links of [`super::Forecast`].
#[derive(Clone, Debug, Default)]
pub struct Estimates {
    pub measure: Measure,
    pub recorded_s: f64,
    /// Without any link that it was recorded under.
    pub today_s: f64,
    /// With the application next to the database.
    pub beside_s: Option<f64>,
    pub focus: Estimate,
    pub runs: Vec<Estimate>,
}

/// One application's times under every scenario, or those of all.
#[derive(Clone, Copy)]
pub(super) struct Share<'a> {
    /// By scenario.
    pub outcomes: &'a [Outcome],
    pub application: Option<usize>,
    /// People wait for its pages one by one, rather than for the end of it all.
    pub interactive: bool,
    /// Several things happen at once in it.
    pub parallel: bool,
}

impl<'a> Share<'a> {
    pub fn at(self, scenario: usize) -> &'a Times {
        let outcome = &self.outcomes[scenario];
        self.application.map_or(&outcome.all, |at| &outcome.applications[at])
    }

    /// The time that people wait for: the sum of its pages, or a job's [`Measure`].
    pub fn waited(self, scenario: usize) -> f64 {
        if self.interactive { self.at(scenario).extent.busy } else { self.seconds(scenario) * 1e9 }
    }

    pub fn measure(self) -> Measure {
        let recorded = &self.at(RECORDED).extent;
        match self.interactive {
            true => Measure::PageP95,
            false if recorded.active() < recorded.span() / 2.0 => Measure::ActiveTime,
            false => Measure::Job,
        }
    }

    /// The time that [`Self::measure`] names.
    pub fn seconds(self, scenario: usize) -> f64 {
        self.seconds_of(self.at(scenario))
    }

    fn seconds_of(self, times: &Times) -> f64 {
        match self.measure() {
            Measure::PageP95 => times.pages.latency.p95_s,
            Measure::Job => times.extent.span() / 1e9,
            Measure::ActiveTime => times.extent.active() / 1e9,
        }
    }

    pub fn range(self, point: &Point) -> Range<'a> {
        Range {
            recorded: self.at(RECORDED),
            likely: self.at(point.likely),
            ends: point.range.clone().map(|scenario| self.at(scenario)).collect(),
            parallel: self.parallel,
        }
    }

    pub fn estimate(self, point: &Point, overloaded: bool) -> Estimate {
        let range = self.range(point);
        let [low_s, high_s] = match self.measure() {
            Measure::PageP95 => range.p95(),
            Measure::Job => range.span().map(|end| end / 1e9),
            Measure::ActiveTime => range.active().map(|end| end / 1e9),
        };
        let likely_s = self.seconds(point.likely);
        let [least, most] = range.of(|times| self.seconds_of(times));
        let disagreement = ratio(most, least);
        Estimate { low_s, likely_s, high_s, disagreement, overloaded, ..Estimate::default() }
    }
}
