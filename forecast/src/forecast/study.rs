//! The forecast's one driver: read once, fit once, simulate many.

use std::io;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashSet;
use sqlhop_capture::record::{Record, Text};
use sqlhop_link::AskedLink;
use sqlhop_workload::{Changed, Options, Workload};

use super::answer::Forecast;
use super::assembly::Assembly;
use super::calibrate::{CalibrationError, calibrate, take_limits};
use super::calibration::Calibration;
use super::details::Details;
use super::fixing::simulate_fixes;
use super::question::{FOCUS, Layout, Question, RECORDED, Setting};
use super::times::{Detail, Outcome, Run, Trail, complete};
use crate::simulate::{Course, Scenario, Stage, Today, Tuning};

/// Of the applications that wait for others' locks, this many have their fixes simulated each by
/// itself: the busiest. Every one takes some more runs.
const WAITERS_APART: usize = 4;

/// A capture that has been read, and that any number of questions can be put to.
pub struct Study {
    pub workload: Workload,
    calibration: Option<Calibration>,
    /// The courses that questions have needed so far.
    courses: Mutex<Vec<(CourseKey, Arc<Course>)>>,
    /// What the scenarios gave that are the same whichever link is asked.
    baselines: Mutex<Vec<(BaselineKey, Outcome)>>,
}

/// The arguments of [`Course::new`].
type CourseKey = (Changed, Today, bool);
/// A course, whether its applications were tuned on shares, and a scenario.
type BaselineKey = (CourseKey, bool, Scenario);

impl Study {
    /// Reads a capture's records. A sweep calibrates itself.
    pub fn of(records: impl Iterator<Item = Record>, options: &Options) -> io::Result<Self> {
        Ok(Self::new(Workload::read(records, options)?))
    }

    /// The same for a workload that has been read.
    pub fn new(mut workload: Workload) -> Self {
        if let Some(slowest) = workload.sweep.pop() {
            take_limits(&mut workload, &slowest);
            workload.sweep.push(slowest);
        }
        let steps: Vec<&Workload> = workload.sweep.iter().collect();
        let calibration =
            (!steps.is_empty()).then(|| calibrate(&workload, &steps, true).ok()).flatten();
        Self { workload, calibration, courses: Mutex::default(), baselines: Mutex::default() }
    }

    /// Tests every application's candidates against the same kind of work under another round trip,
    /// and keeps those that predict it.
    pub fn calibrate(
        &mut self,
        second: impl Iterator<Item = Record>,
    ) -> Result<(), CalibrationError> {
        // Times and marks are those of the first capture's clock.
        let mut options = self.workload.capture.options.clone();
        options.filter.from = None;
        options.filter.to = None;
        options.filter.marks.clear();
        options.baseline_rtt = None;
        let second = Workload::read(second, &options)?;
        take_limits(&mut self.workload, second.sweep.last().unwrap_or(&second));
        let others: Vec<&Workload> = [&second].into_iter().chain(&second.sweep).collect();
        self.calibration = Some(calibrate(&self.workload, &others, false)?);
        self.baselines = Mutex::default();
        Ok(())
    }

    /// It fails only if a temporary file does.
    pub fn forecast(&self, question: &Question) -> io::Result<Forecast> {
        let capture = &self.workload.capture;
        let given_flush = question.links.last().and_then(|link| link.baseline_commit_latency);
        let measured_flush = capture.server_side.log_flush().filter(|_| given_flush.is_none());
        let flush = given_flush.or(measured_flush).or(capture.flushes.flush()).map(|it| it as f64);
        let with_flush = |link: &AskedLink| AskedLink {
            baseline_commit_latency: link.baseline_commit_latency.or(measured_flush),
            ..link.clone()
        };
        let question = &Question {
            links: question.links.iter().map(with_flush).collect(),
            ..question.clone()
        };

        let today =
            Today { flush: flush.unwrap_or(0.0), dispatch: capture.flushes.dispatch() as f64 };
        let on_shares = question.live || question.changes.groups();
        let tunings = self.tunings(on_shares);
        let fused = self.course((question.changes, today, !question.live));
        let recorded_links = || {
            fused
                .tracks
                .iter()
                .flat_map(|it| &it.links)
                .map(|&it| &capture.tables.links[it as usize])
        };
        let setting = Setting {
            flush: today.flush,
            linked: recorded_links().any(|link| link.delays()),
            lost_share: capture.server_side.lost_share(),
            rivals: tunings.iter().map(|tuning| tuning.variants.len()).max().unwrap_or(1),
        };
        let layout = Layout::new(question, setting);
        let is_shaped =
            |it: &Scenario| !it.recorded && recorded_links().any(|link| it.is_shaped(link));
        let fuses = !question.live && !layout.scenarios.iter().any(is_shaped);
        let key = (question.changes, today, fuses);
        let course = self.course(key);
        let workload = &self.workload;
        let cast: Vec<usize> = (0..workload.applications.len()).collect();
        let stage = Stage { workload, course: &course, tunings: &tunings, cast: &cast };
        let details = OnceLock::new();
        let focus = &layout.scenarios[FOCUS];
        let outcomes = self.run(key, on_shares, stage, &layout, |trail| {
            _ = details.set(Details::of_all(stage, focus, trail, question, today));
        });

        let assembly = Assembly {
            workload,
            course: &course,
            tunings: &tunings,
            question,
            layout: &layout,
            outcomes: &outcomes,
            today,
        };
        let mut forecast = assembly.forecast(details.into_inner().unwrap_or_default(), flush);
        forecast.flush_is_measured = measured_flush.is_some();
        forecast.calibration = self.calibration.clone();
        self.try_fixes(&mut forecast, &assembly);
        workload.check()?;
        Ok(forecast)
    }

    /// Where steps run side by side or queue, a fix saves only what it takes off the slowest chain or
    /// the queue. So each application's fixes are made one after another, and simulated.
    fn try_fixes(&self, forecast: &mut Forecast, assembly: &Assembly<'_>) {
        let diagnosis = &mut forecast.diagnosis;
        let has_pages = forecast.applications.iter().any(|application| application.interactive);
        if diagnosis.fixes.is_empty() || diagnosis.exact && !forecast.queues && !has_pages {
            return;
        }
        // One that waits for another's locks would be credited with what the other's fixes save it.
        let applications = &self.workload.applications;
        let waiters = forecast.applications.iter().filter_map(|each| {
            let name = &applications[each.index].name;
            each.blocked_by.iter().any(|blocker| blocker.application != *name).then_some(name)
        });
        let apart: Vec<&Text> = waiters.take(WAITERS_APART).collect();
        let helped: HashSet<Text> = diagnosis.fixes.iter().map(|it| it.saves_for.clone()).collect();
        let mut calibrate = |chosen: &dyn Fn(&Text) -> bool| {
            let is_wanted = |name: &Text| chosen(name) && helped.contains(name);
            diagnosis.calibrate(chosen, |reliefs| {
                let left = simulate_fixes(assembly, is_wanted, &reliefs);
                move |name: &Text, relief: usize| Some(left.get(name)?[relief].clone())
            });
        };
        calibrate(&|name| !apart.contains(&name));
        for waiter in &apart {
            calibrate(&|name| name == *waiter);
        }
    }

    /// Runs a layout's scenarios, but for those that an earlier question has run. See [`complete`].
    fn run(
        &self,
        key: CourseKey,
        on_shares: bool,
        stage: Stage<'_>,
        layout: &Layout,
        follow: impl Fn(&Trail) + Sync,
    ) -> Vec<Outcome> {
        let baselines = || self.baselines.lock().unwrap_or_else(PoisonError::into_inner);
        let is_baseline =
            |at| [Some(RECORDED), Some(layout.today), layout.beside].contains(&Some(at));
        let name = |at: usize| (key, on_shares, layout.scenarios[at].clone());
        let run = |(at, scenario)| {
            let name = is_baseline(at).then(|| name(at));
            match baselines().iter().find(|known| Some(&known.0) == name.as_ref()) {
                Some((_, outcome)) => Run::Known(Box::new(outcome.summary())),
                None if at == FOCUS => Run::New(scenario, Detail::Trail),
                None if at == RECORDED => Run::New(scenario, Detail::Peak),
                None => Run::New(scenario, Detail::Whole),
            }
        };
        let runs: Vec<Run<'_>> = layout.scenarios.iter().enumerate().map(run).collect();
        let new = (0..runs.len()).filter(|&at| is_baseline(at) && matches!(runs[at], Run::New(..)));
        let new: Vec<usize> = new.collect();
        let outcomes = complete(stage, runs, rayon::current_num_threads(), follow);
        baselines().extend(new.into_iter().map(|at| (name(at), outcomes[at].summary())));
        outcomes
    }

    fn tunings(&self, on_shares: bool) -> Vec<Tuning> {
        let checked = self.calibration.iter().flat_map(|found| &found.applications);
        let tuning = |application: &sqlhop_workload::Application| {
            let own = Tuning::of(application, on_shares);
            match checked.clone().find(|it| it.trusted && it.application == application.name) {
                Some(checked) if on_shares => Tuning { waking: checked.tuning.waking, ..own },
                Some(checked) => checked.tuning.clone(),
                None => own,
            }
        };
        self.workload.applications.iter().map(tuning).collect()
    }

    fn course(&self, key: CourseKey) -> Arc<Course> {
        let courses = || self.courses.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, course)) = courses().iter().find(|known| known.0 == key) {
            return course.clone();
        }
        let (changes, today, fuses) = key;
        let course = Arc::new(Course::new(&self.workload, changes, today, fuses));
        courses().push((key, course.clone()));
        course
    }
}
