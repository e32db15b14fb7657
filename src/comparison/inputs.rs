//! Reads the two captures.

use std::path::Path;

use sqlhop_capture::compare::{Comparison, Run};
use sqlhop_capture::file::Reader;

use crate::input;

/// A comparison, with what the user needs to know of its two files.
pub struct Compared {
    pub comparison: Comparison,
    pub(super) names: [String; 2],
    /// What is amiss in each.
    pub(super) losses: Vec<String>,
    /// Why they may not show all the traffic.
    pub blind_spot: Option<String>,
}

impl Compared {
    pub fn read(before: &Path, after: &Path) -> anyhow::Result<Self> {
        let names = [before, after].map(|path| path.display().to_string());
        // Both are opened first, so that a wrong name fails before a long read.
        let readers = [Reader::open(&[before.to_owned()])?, Reader::open(&[after.to_owned()])?];
        let (mut losses, mut blind_spot) = (Vec::new(), None);
        let [before, after] = input::with_progress(readers).map(|reader| {
            let mut reader = reader.without_requests();
            let run: Run = reader.by_ref().collect();
            losses.extend(reader.warnings());
            let empty =
                (run.summary.totals.requests == 0).then(|| "a capture holds no request".into());
            blind_spot = blind_spot.take().or(reader.blind_spot()).or(empty);
            run
        });
        for (run, name) in [&before, &after].into_iter().zip(&names) {
            let is_empty = run.summary.totals.wait == 0 && run.summary.totals.requests == 0;
            anyhow::ensure!(!is_empty, "{name} holds no traffic to compare; record the job again");
        }
        Ok(Self { comparison: Comparison::new(before, after), names, losses, blind_spot })
    }
}
