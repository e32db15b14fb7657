//! Tests each application's candidates against the same kind of work under another round trip.
//!
//! The two recordings need not hold the same requests, so they are compared by the time that one
//! request takes, by the p95 of their pages, and by their rates.

use foldhash::HashSet;
use sqlhop_capture::record::{LinkSettings, Nanos};
use sqlhop_workload::{Application, Changed, Kind, Reading, Workload};

use super::calibration::{Calibration, Checked, Measurement};
use super::times::{Detail, KindTime, Outcome, Run, Times, complete};
use crate::simulate::{Course, Scenario, Stage, Today, Track, Tuning, Variant, Waking};

/// An application with fewer requests than this in either recording is not tested.
const ENOUGH: u64 = 30;
/// Two recordings must differ by this much round trip for one to test the other's forecast.
const LEAST_CONTRAST: f64 = 0.5e6;
/// Two recordings of one job differ by this share, so candidates whose errors do are as good.
const FITS_AS_WELL: f64 = 0.08;
/// A candidate that misses a second recording by more than this does not describe the work.
const FITS: f64 = 0.2;
/// Where this share of the pages queued, the queue is in the p95 and in much of the mean.
const SATURATED: f64 = 0.25;
/// The mix of pages changes their mean size by less than this factor. Joining or splitting them
/// changes it by more.
const ALIKE: f64 = 1.5;

#[derive(Debug, thiserror::Error)]
pub enum CalibrationError {
    #[error(
        "a capture to calibrate with needs at least {ENOUGH} requests that the filters leave, of an \
         application that the first has too"
    )]
    TooFew,
    #[error(
        "both captures have a round trip of about {0:.2} ms, so one cannot test the other; record \
         the second through `sqlhop proxy --rtt 5ms`"
    )]
    SameRtt(f64),
    #[error(transparent)]
    Spool(#[from] std::io::Error),
}

/// A recording as it was.
struct Recording<'a> {
    workload: &'a Workload,
    course: Course,
    outcome: Outcome,
    /// Its whole round trip.
    rtt: f64,
}

/// One application in two recordings.
struct Pair<'a> {
    base: &'a Recording<'a>,
    other: &'a Recording<'a>,
    /// Its place in each.
    places: [usize; 2],
}

/// Gives each site of `base` the limit that it reaches in a `slower` recording.
pub(super) fn take_limits(base: &mut Workload, slower: &Workload) {
    for at in 0..base.applications.len() {
        if let Some(place) = counterpart(base, slower, at) {
            base.applications[at].take_limit_from(&slower.applications[place]);
        }
    }
}

/// Where `other` has the application `at` of `base`: under its name, or else as the only one of
/// each. Only those with enough requests count.
fn counterpart(base: &Workload, other: &Workload, at: usize) -> Option<usize> {
    let speaking = |it: &Workload| -> Vec<usize> {
        (0..it.applications.len()).filter(|&at| it.applications[at].requests >= ENOUGH).collect()
    };
    let (own, others) = (speaking(base), speaking(other));
    let name = &base.applications[at].name;
    let namesake = others.iter().find(|&&it| other.applications[it].name == *name);
    let only = others.first().filter(|_| own.len() == 1 && others.len() == 1);
    namesake.or(only).copied().filter(|_| own.contains(&at))
}

/// Tests `base` against `others`. With `sweep`, they are the rest of its capture.
pub(super) fn calibrate(
    base: &Workload,
    others: &[&Workload],
    sweep: bool,
) -> Result<Calibration, CalibrationError> {
    let base = Recording::of(base, None);
    let mut others: Vec<Recording<'_>> =
        others.iter().map(|it| Recording::of(it, Some(&base))).collect();
    let applications = 0..base.workload.applications.len();
    others.retain(|other| applications.clone().any(|at| base.pair(other, at).is_some()));
    let any = others.first().ok_or(CalibrationError::TooFew)?.rtt;
    others.retain(|other| (other.rtt - base.rtt).abs() >= LEAST_CONTRAST);
    others.sort_by(|a, b| a.rtt.total_cmp(&b.rtt));
    others.first().ok_or(CalibrationError::SameRtt(any / 1e6))?;

    let pairs = |at: usize| others.iter().map(move |other| (other, at));
    let farthest = |at: usize| pairs(at).rev().find_map(|(other, at)| base.pair(other, at));
    let tuning = |(at, application)| Tuning {
        waking: farthest(at).map(|it| it.waking()),
        ..Tuning::of(application, false)
    };
    let tunings: Vec<Tuning> = base.workload.applications.iter().enumerate().map(tuning).collect();
    // By reading, other recording, candidate and application.
    let predictions = Reading::ALL.map(|reading| base.predict(&others, &tunings, reading));

    let untuned: Vec<Tuning> =
        base.workload.applications.iter().map(|it| Tuning::of(it, false)).collect();
    let unaided = base.predict(&others, &untuned, Reading::Likely);

    let mut checked = Vec::new();
    let mut order: Vec<usize> = applications.filter(|&at| farthest(at).is_some()).collect();
    order.sort_by_key(|&at| std::cmp::Reverse(base.workload.applications[at].requests));
    for at in order {
        let test = |candidate: usize, reading: Reading| -> Vec<(Measurement, [f64; 2])> {
            let each = others.iter().zip(&predictions[reading as usize]);
            each.filter_map(|(other, all)| Some(base.pair(other, at)?.compare(&all[candidate][at])))
                .collect()
        };
        let each = others.iter().zip(&unaided);
        let unaided =
            each.filter_map(|(other, all)| Some(base.pair(other, at)?.compare(&all[0][at]).0));
        let chosen = choose(&base.workload.applications[at], &tunings[at], test);
        checked.push(Checked { unaided: unaided.collect(), ..chosen });
    }
    for recording in others.iter().chain([&base]) {
        recording.workload.check()?;
    }
    let first = checked.first().ok_or(CalibrationError::TooFew)?;
    Ok(Calibration {
        trusted: checked.iter().all(|it| it.trusted),
        reading: first.reading,
        readings: first.readings,
        waking_ms: first.waking_ms,
        points: first.points.clone(),
        sweep,
        applications: checked,
    })
}

/// `test` gives a candidate's measurements under a reading, each with its misses in time and in rate.
fn choose(
    application: &Application,
    tuning: &Tuning,
    test: impl Fn(usize, Reading) -> Vec<(Measurement, [f64; 2])>,
) -> Checked {
    let worst = |candidate, reading, miss: fn([f64; 2]) -> f64| {
        test(candidate, reading).into_iter().map(|point| miss(point.1)).fold(0.0, f64::max)
    };
    // The load may differ between the recordings, so the rate chooses, and cannot refute.
    let miss = |candidate, reading| worst(candidate, reading, |[time, rate]| time + rate);
    let candidates = 0..application.candidates.len();
    let all = candidates.clone().flat_map(|candidate| Reading::ALL.map(|it| miss(candidate, it)));
    let least = all.fold(f64::INFINITY, f64::min);
    // The likelier keep their places unless another is clearly better.
    let variant = |candidate: usize| {
        let fits = |reading: &Reading| miss(candidate, *reading) <= least + FITS_AS_WELL;
        let best = [Reading::Likely, Reading::Low, Reading::High].into_iter().find(fits)?;
        let readings =
            [Reading::Low, best, Reading::High].map(|it| if fits(&it) { it } else { best });
        Some(Variant { candidate, readings })
    };
    let mut variants: Vec<Variant> = candidates.filter_map(variant).collect();
    if variants.is_empty() {
        variants.push(tuning.variants[0]);
    }
    let Variant { candidate, readings: [low, reading, high] } = variants[0];
    Checked {
        application: application.name.clone(),
        trusted: worst(candidate, reading, |[time, _]| time) <= FITS,
        source: application.candidates[candidate],
        reading,
        readings: [low, high],
        waking_ms: tuning.waking.map_or(0.0, |waking| waking.per_trip / 1e6),
        points: test(candidate, reading).into_iter().map(|point| point.0).collect(),
        unaided: Vec::new(),
        tuning: Tuning { variants, ..tuning.clone() },
    }
}

fn run_all(
    workload: &Workload,
    course: &Course,
    tunings: &[Tuning],
    runs: Vec<Run<'_>>,
) -> Vec<Outcome> {
    let cast: Vec<usize> = (0..workload.applications.len()).collect();
    complete(
        Stage { workload, course, tunings, cast: &cast },
        runs,
        rayon::current_num_threads(),
        |_| (),
    )
}

impl<'a> Recording<'a> {
    /// Where no handshake and no link shows its round trip, the quickest requests do, against `base`'s.
    fn of(workload: &'a Workload, base: Option<&Self>) -> Self {
        let mut course = Course::new(workload, Changed::default(), Today::default(), true);
        let tunings: Vec<Tuning> =
            workload.applications.iter().map(|it| Tuning::of(it, false)).collect();
        let recorded = Scenario { recorded: true, ..Scenario::default() };
        let run = Run::New(&recorded, Detail::Applications);
        let outcome = run_all(workload, &course, &tunings, vec![run]).pop().unwrap_or_default();
        let mut rtt =
            course.sum(|it| it.path + it.recorded_rtt) / course.sum(|it| it.trips).max(1.0);
        if let Some(base) = base.filter(|_| rtt == 0.0) {
            let quickest = |course: &Course| {
                course.tracks.iter().map(|it| it.quickest).fold(f64::MAX, f64::min)
            };
            rtt = (base.rtt + quickest(&course) - quickest(&base.course)).max(0.0);
            for (track, application) in course.tracks.iter_mut().zip(&workload.applications) {
                track.work -= rtt * application.requests as f64;
            }
        }
        Self { workload, course, outcome, rtt }
    }

    /// The link that it was recorded under, at its end.
    fn link(&self) -> LinkSettings {
        let last = self.course.tracks.iter().filter_map(|track| track.links.last()).max();
        last.map_or_else(LinkSettings::default, |&it| {
            self.workload.capture.tables.links[it as usize]
        })
    }

    /// This one's application `at`, and its [`counterpart`] in `other`.
    fn pair<'b>(&'b self, other: &'b Recording<'b>, at: usize) -> Option<Pair<'b>> {
        let place = counterpart(self.workload, other.workload, at)?;
        Some(Pair { base: self, other, places: [at, place] })
    }

    /// By other recording, candidate and application: the times under that one's round trip.
    fn predict(
        &self,
        others: &[Recording<'_>],
        tunings: &[Tuning],
        reading: Reading,
    ) -> Vec<Vec<Vec<Times>>> {
        let mut tunings = tunings.to_vec();
        for variant in tunings.iter_mut().flat_map(|tuning| &mut tuning.variants) {
            variant.readings = [reading; 3];
        }
        let rivals = tunings.iter().map(|tuning| tuning.variants.len()).max().unwrap_or(1);
        let mut scenarios = Vec::new();
        for other in others {
            let link = Some(LinkSettings { rtt: other.rtt as Nanos, ..other.link() });
            let scenario =
                |rival| Scenario { link, replaces_path: true, rival, ..Scenario::default() };
            scenarios.extend((0..rivals).map(scenario));
        }
        let recorded = Run::Known(Box::new(self.outcome.summary()));
        let new = scenarios.iter().map(|scenario| Run::New(scenario, Detail::Applications));
        let runs = [recorded].into_iter().chain(new).collect();
        let outcomes = run_all(self.workload, &self.course, &tunings, runs);
        let mut times = outcomes.into_iter().skip(1).map(|outcome| outcome.applications);
        others.iter().map(|_| times.by_ref().take(rivals).collect()).collect()
    }
}

impl Pair<'_> {
    fn tracks(&self) -> [&Track; 2] {
        [&self.base.course.tracks[self.places[0]], &self.other.course.tracks[self.places[1]]]
    }

    fn applications(&self) -> [&Application; 2] {
        [
            &self.base.workload.applications[self.places[0]],
            &self.other.workload.applications[self.places[1]],
        ]
    }

    fn requests(&self) -> [f64; 2] {
        self.applications().map(|application| application.requests as f64)
    }

    /// A site that is slowed until its pages come back to back looks like a job. This is the time
    /// between its pages that the other recording then counts as work.
    fn between_pages(&self) -> f64 {
        let is_site = self.applications()[0].serves_pages();
        if is_site { self.tracks()[1].between_rounds } else { 0.0 }
    }

    /// What the client and the server took longer for each request of the other recording. Beyond a
    /// quarter of the added delay, or half of their time, that was other work and not waking.
    fn waking(&self) -> Waking {
        let [own, other] = self.tracks();
        let [own_requests, other_requests] = self.requests();
        let was = own.work / own_requests;
        let is = (other.work - self.between_pages()) / other_requests;
        let under = self.other.rtt - self.base.rtt;
        let most = under.abs() / 4.0;
        Waking { per_trip: (is - was).min(most).max(-most.min(was / 2.0)), under }
    }

    /// With how far `predicted` misses in time and in rate, beyond what the samples' sizes allow.
    fn compare(&self, predicted: &Times) -> (Measurement, [f64; 2]) {
        let measured = &self.other.outcome.applications[self.places[1]];
        let [own, other] = self.requests();
        let [is_site, has_pages] = self.applications().map(Application::serves_pages);
        let time = |times: &Times| if is_site { times.pages.seen } else { times.extent.active() };
        let measured_time = ((time(measured) - self.between_pages()) * own / other).max(1.0);
        let error = time(predicted) / measured_time - 1.0;

        let has_pages = is_site && has_pages;
        let [[least, most], [low, high]] = [measured, predicted].map(|it| it.pages.seen_p95_range);
        // Behind a full pool, the slowest pages show only the order in which a queue was served.
        let queues = self.is_saturated(measured) || predicted.pages.latency.p95_s > high;
        let p95_miss = match has_pages && !queues {
            true => (low / most - 1.0).max(1.0 - high / least).max(0.0),
            false => 0.0,
        };

        let measured_per_s = other * 1e9 / measured.extent.span().max(1.0);
        let predicted_per_s = own * 1e9 / predicted.extent.span().max(1.0);
        let luck = [measured, predicted]
            .map(|it| 1.0 / it.pages.count.max(1) as f64)
            .iter()
            .sum::<f64>()
            .sqrt();
        let rate_miss = if is_site {
            ((predicted_per_s / measured_per_s - 1.0).abs() - luck).max(0.0)
        } else {
            0.0
        };

        let path =
            self.base.course.sum(|it| it.path) / self.base.course.sum(|it| it.trips).max(1.0);
        let size = |times: &Times, requests: f64| requests / times.pages.count.max(1) as f64;
        let measurement = Measurement {
            rtt_ms: (self.other.rtt - path) / 1e6,
            measured_s: measured_time / 1e9,
            predicted_s: time(predicted) / 1e9,
            error,
            measured_p95_s: has_pages.then_some(measured.pages.latency.p95_s),
            predicted_p95_s: has_pages.then_some(predicted.pages.latency.p95_s),
            measured_per_s,
            predicted_per_s,
            saturated: is_site && self.is_saturated(measured),
            pages_alike: (size(measured, other) / size(predicted, own)).ln().abs() < ALIKE.ln(),
            kinds: self.kinds(predicted, measured),
        };
        (measurement, [error.abs().max(p95_miss), rate_miss])
    }

    /// Whether the other recording of a site shows its pages often waiting for a connection or a
    /// thread, or back to back on threads that mostly wait for the database.
    fn is_saturated(&self, measured: &Times) -> bool {
        let [_, other] = self.applications();
        let queued = other.model.checkouts_queued as f64 / measured.pages.count.max(1) as f64;
        let waiting = measured.extent.wait / measured.extent.span().max(1.0);
        let threads = f64::from(other.candidates[0].count());
        queued > SATURATED || !other.serves_pages() && waiting > threads / 2.0
    }

    /// A kind is known again by having most of its statements in common.
    fn kinds(&self, predicted: &Times, measured: &Times) -> Vec<[KindTime; 2]> {
        let symbols = |recording: &Recording<'_>, kind: &Kind| -> HashSet<u64> {
            let statements = &recording.workload.capture.tables.statements;
            kind.statements.iter().map(|&it| statements[it as usize].symbol()).collect()
        };
        let [own, other] = self.applications();
        let others: Vec<HashSet<u64>> =
            other.kinds.iter().map(|it| symbols(self.other, it)).collect();
        let pair = |(kind, predicted): (&Kind, &KindTime)| {
            let own = symbols(self.base, kind);
            let likeness = |it: &HashSet<u64>| {
                own.intersection(it).count() as f64 / own.union(it).count().max(1) as f64
            };
            let alike = others.iter().map(likeness).zip(&measured.kinds).filter(|it| it.0 > 0.5);
            [
                *predicted,
                alike.max_by(|a, b| a.0.total_cmp(&b.0)).map(|it| *it.1).unwrap_or_default(),
            ]
        };
        own.kinds.iter().zip(&predicted.kinds).map(pair).collect()
    }
}
