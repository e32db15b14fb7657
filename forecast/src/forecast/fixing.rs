//! Simulates fixes. An application is run only with those that it can meet, and only under the
//! reliefs that differ for them.

use foldhash::HashMap;
use rayon::prelude::*;
use sqlhop_capture::record::Text;

use super::assembly::Assembly;
use super::estimate::Share;
use super::question::{FOCUS, RECORDED};
use super::times::{Detail, Outcome, Run, complete};
use crate::advice::Left;
use crate::simulate::{Relief, Scenario, Stage, casts};

/// What each application that `is_wanted` is left with under each of `reliefs`, over the link that
/// is diagnosed.
pub(super) fn simulate_fixes(
    assembly: &Assembly<'_>,
    is_wanted: impl Fn(&Text) -> bool,
    reliefs: &[Relief],
) -> HashMap<Text, Vec<Left>> {
    let Assembly { workload, course, layout, .. } = *assembly;
    let focus = &layout.scenarios[FOCUS];
    let fixed = reliefs.iter().map(|it| Scenario { relief: it.clone(), ..focus.clone() });
    let fixed: Vec<Scenario> = fixed.collect();
    let mut casts = casts(workload, course, focus);
    casts.retain(|cast| cast.iter().any(|&at| is_wanted(&workload.applications[at].name)));

    // Each gets threads by its share of the legs.
    let legs =
        |cast: &Vec<usize>| cast.iter().map(|&at| course.tracks[at].legs.len()).sum::<usize>();
    let all_legs: usize = casts.iter().map(legs).sum();
    let run = |cast: &Vec<usize>| {
        let threads = (rayon::current_num_threads() * legs(cast)).div_ceil(all_legs.max(1));
        left_of_cast(assembly, cast, &fixed, threads.max(1))
    };
    casts.par_iter().with_max_len(1).flat_map_iter(run).collect()
}

fn left_of_cast(
    assembly: &Assembly<'_>,
    cast: &[usize],
    fixed: &[Scenario],
    threads: usize,
) -> Vec<(Text, Vec<Left>)> {
    let Assembly { workload, course, tunings, layout, .. } = *assembly;
    let name = |at: usize| &workload.applications[at].name;
    let are_alike = |a: &Scenario, b: &Scenario| {
        cast.iter().all(|&at| a.relief.of(name(at)) == b.relief.of(name(at)))
    };
    let known = |at: usize| Run::Known(Box::new(assembly.outcomes[at].of_cast(cast)));
    let mut runs = vec![known(RECORDED), known(FOCUS)];
    let mut distinct = vec![&layout.scenarios[FOCUS]];
    let mut run_of = Vec::new();
    for scenario in fixed {
        let alike = distinct.iter().position(|other| are_alike(scenario, other));
        run_of.push(FOCUS + alike.unwrap_or(distinct.len()));
        if alike.is_none() {
            distinct.push(scenario);
            runs.push(Run::New(scenario, Detail::Applications));
        }
    }
    let outcomes: Vec<Outcome> =
        complete(Stage { workload, course, tunings, cast }, runs, threads, |_| ());

    let of_application = |(place, &at): (usize, &usize)| {
        let share = Share { outcomes: &outcomes, application: Some(place), ..assembly.share(at) };
        (name(at).clone(), run_of.iter().map(|&run| left(share, run)).collect())
    };
    cast.iter().enumerate().map(of_application).collect()
}

fn left(share: Share<'_>, run: usize) -> Left {
    let times = share.at(run);
    Left {
        time_s: share.waited(run) / 1e9,
        latency: share.interactive.then_some(times.pages.latency),
        kinds_s: times.kinds.iter().map(|kind| kind.mean_s).collect(),
    }
}
