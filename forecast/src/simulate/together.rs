//! Runs several scenarios on one thread. They take turns, so that a leg is read once for all.

use super::lane::Lane;
use super::playback::Playback;
use super::scenario::Scenario;
use super::server::Contention;
use super::shelf::Shelf;
use super::stage::{Run, Stage, Watcher};

impl Stage<'_> {
    /// Runs each scenario before its watcher.
    pub fn run<W: Watcher>(self, scenarios: &mut [(&Scenario, W)]) -> Vec<Contention> {
        let shelf = Shelf::new(self.course, scenarios.len());
        let mut runs: Vec<Box<dyn Run>> = Vec::new();
        for (scenario, watcher) in scenarios {
            runs.push(match scenario.recorded {
                true => Box::new(Playback::new(self, &shelf, scenario, watcher)),
                false => Box::new(Lane::new(self, &shelf, scenario, watcher)),
            });
        }
        let mut running: Vec<_> = runs.iter_mut().collect();
        while !running.is_empty() {
            running.retain_mut(|run| run.take_turn());
        }
        runs.into_iter().map(Run::finish).collect()
    }
}
