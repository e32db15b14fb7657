//! The forecast against applications that run on a virtual clock.

mod advice;
mod any_input;
mod busy;
mod fans;
mod link;
mod loads;
mod long;
mod names;
mod one_thread;
mod queues;
mod threads;
mod world;

use sqlhop_capture::record::{LinkSettings, Nanos, Record};
use sqlhop_forecast::forecast::{Budget, Depth, Forecast, Question, Study};
use sqlhop_link::{AskedLink, Delay, Limit};
use sqlhop_workload::{Hint, Options, PerApplication};

use world::{MS, World};

fn rtt(rtt: Nanos) -> LinkSettings {
    LinkSettings { rtt, ..LinkSettings::default() }
}

fn ask(link: LinkSettings) -> Question {
    let asked = AskedLink {
        rtt: Some(Delay::Added(link.rtt)),
        bandwidth: Some(Limit(link.bandwidth)),
        window: Some(Limit(link.window)),
        jitter: Some(link.jitter),
        commit_latency: Some(Delay::Added(link.commit_latency)),
        ..AskedLink::default()
    };
    let budget = Some(Budget::Growth(0.2));
    Question { links: vec![asked], depth: Depth::Diagnosis, budget, ..Question::default() }
}

fn answer(records: &[Record], question: &Question) -> Forecast {
    answer_with(records, &Options::default(), question)
}

fn answer_with(records: &[Record], options: &Options, question: &Question) -> Forecast {
    Study::of(records.iter().cloned(), options).unwrap().forecast(question).unwrap()
}

fn hinted(hint: Hint) -> Options {
    Options { hints: PerApplication(vec![(None, hint)]), ..Options::default() }
}

/// Records `world` over `from` and forecasts it over `to`, which must be within `tolerance` of
/// running it there, and have that in its range.
#[track_caller]
fn check_over(world: &World, from: LinkSettings, to: LinkSettings, tolerance: f64) -> Forecast {
    let answer = answer(&world.record(from).records, &ask(to));
    let (run, truth) = (&answer.runs[0], world.record(to).span_s);
    assert!(
        (run.predicted_s / truth - 1.0).abs() <= tolerance
            && (run.low_s..=run.high_s).contains(&truth),
        "seed {}: {truth} s at {to:?}, but forecast {} ({} to {}); {:?}",
        world.seed,
        run.predicted_s,
        run.low_s,
        run.high_s,
        (&answer.applications[0].model.sources, &answer.concurrency)
    );
    answer
}

/// Within 5% at 10 and 40 ms, whatever the noise. Returns the last forecast.
#[track_caller]
fn check(world: impl Fn(u64) -> World) -> Forecast {
    let seeds = std::env::var("SQLHOP_TEST_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    let mut last = Forecast::default();
    for seed in 0..seeds {
        let world = World { seed, ..world(seed) };
        for to in [10 * MS, 40 * MS] {
            last = check_over(&world, rtt(0), rtt(to), 0.05);
        }
    }
    last
}

fn width(answer: &Forecast) -> f64 {
    answer.runs[0].high_s / answer.runs[0].low_s - 1.0
}
