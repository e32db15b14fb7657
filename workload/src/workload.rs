//! A capture, read once and fitted once.

use std::io;
use std::sync::Arc;

use foldhash::HashSet;
use sqlhop_capture::record::{Exchange, Nanos, Record, Text};

use crate::application::{Application, Setting};
use crate::batch;
use crate::census::Census;
use crate::flush::Flushes;
use crate::largest_first::largest_first;
use crate::naming::{Namesakes, Naming};
use crate::options::{Changed, Hint, Options};
use crate::patterns::{IDLE, Summary};
use crate::pauses::Idle;
use crate::roster;
use crate::rough::Roughness;
use crate::server::Findings;
use crate::server_side::ServerSide;
use crate::start_up;
use crate::sums::Sums;
use crate::table::{Events, Intake, Recording, Step, Store, Tables, visit_piped};

/// What the applications in a capture did. Any number of scenarios can be run on it.
pub struct Workload {
    /// In order of name.
    pub applications: Vec<Application>,
    /// Of the steps that the filters choose.
    pub summary: Summary,
    pub census: Census,
    /// When its first step began.
    pub origin: Nanos,
    /// Of a sweep, this is the step with the least delay, and these are the others by rising delay.
    pub sweep: Vec<Workload>,
    pub capture: Arc<Capture>,
}

/// What holds for a whole capture.
pub struct Capture {
    pub tables: Tables,
    pub events: Events,
    pub server: Findings,
    pub server_side: ServerSide,
    pub flushes: Flushes,
    pub roughness: Roughness,
    /// What it was read with, and with the applications that share a name told apart.
    pub options: Options,
    pub(crate) slow: foldhash::HashMap<u64, Exchange>,
    /// Its [`Store::check`] answers for all that is made of the capture.
    pub store: Store,
}

impl Workload {
    /// Reads `records`, which come in the order of a capture. It fails only if its temporary file does.
    pub fn read(records: impl Iterator<Item = Record>, options: &Options) -> io::Result<Self> {
        let store = Store::default();
        let unfitted = store.fresh();
        let mut intake = Intake::new(options, &unfitted);
        let mut namesakes = Namesakes::new(&options.naming);
        let mut server_side = ServerSide::default();
        sqlhop_base::pipe(records, Record::weight, |mut records| {
            while let Some(record) = records.lend() {
                intake.add(record);
                namesakes.add(record);
                server_side.note(record);
            }
        });
        let mut tables = intake.finish();
        let Intake { events, mut recordings, observer, flushes, rough, requests, slow, .. } =
            intake;
        let mut options = options.clone();
        if let Some(naming) = namesakes.finish().filter(|_| !options.naming.is_settled()) {
            let old = rename(&mut tables, &naming);
            let renamed = store.fresh();
            recordings.iter_mut().for_each(|it| it.parts.rename(&old, &tables, &renamed));
            options.naming = naming;
        }
        start_up::leave_out_logins(&mut recordings, &store);
        let recordings = in_order_of_delay(recordings);
        let rosters = roster::applications(&recordings[0], &tables, &requests, &unfitted);
        let mut application_of = vec![0; tables.peers.len()];
        for ((_, peers), application) in rosters.iter().zip(0..) {
            for &peer in peers {
                application_of[peer as usize] = application;
            }
        }
        let roughness = rough.finish(|peer| {
            let roster = rosters.get(application_of[peer as usize] as usize);
            let own = roster.filter(|(_, peers)| peers.contains(&peer)).map(|(name, _)| name);
            own.unwrap_or(&tables.peers[peer as usize].application).clone()
        });
        let fit = |recording| {
            let (tables, options, gaps) = (&tables, &options, &events.gaps);
            let (store, scratch) = (&store, &unfitted);
            fit_all(&rosters, &Setting { tables, recording, options, gaps, store, scratch })
        };
        let (server, fitted) = rayon::join(
            || observer.finish(options.server, &application_of, &store),
            || recordings.iter().map(fit).collect::<Vec<_>>(),
        );
        let capture = Arc::new(Capture {
            tables,
            events,
            server,
            server_side,
            flushes,
            roughness,
            options,
            slow,
            store,
        });
        let each = recordings.into_iter().zip(fitted);
        let mut sweep: Vec<Self> =
            each.map(|(recording, fitted)| Self::new(recording, fitted, &capture)).collect();
        let first = sweep.remove(0);
        let workload = Self { sweep, ..first };
        workload.check()?;
        Ok(workload)
    }

    /// The options to read the capture again with, if its filter may mean an application by a name
    /// that only the traffic gave it. `given` are those that it was read with.
    pub fn settled_options(&self, given: &Options) -> Option<&Options> {
        let settled = &self.capture.options;
        let is_new = settled.naming.is_settled() && !given.naming.is_settled();
        (is_new && !given.filter.applications.is_empty()).then_some(settled)
    }

    /// Fails if some steps could not be read back, so that whatever was made of them is wrong.
    pub fn check(&self) -> io::Result<()> {
        self.capture.store.check()
    }

    /// An application's steps in order of start, some at a time. They are without their recorded
    /// queueing, and have `changes` made.
    pub fn blocks(&self, application: usize, changes: Changed) -> impl Iterator<Item = Vec<Step>> {
        let Capture { tables, server, .. } = &*self.capture;
        let scale = move |pause: Nanos| (pause as f64 * changes.pause_scale) as Nanos;
        let mut met = server.look_up(application as u32);
        let pages = self.applications[application].pages.open();
        let blocks = self.applications[application].steps.blocks();
        batch::rewritten(blocks, tables, changes).map(move |mut block| {
            for step in &mut block {
                if step.kind.is_work() {
                    step.page = pages.get(step.place.page);
                }
                if let Some(met) = met(step.number) {
                    step.cost.server = met.unqueued(step.cost.server);
                    (step.lock_wait, step.locking) = (met.lock_wait, met.locking);
                }
                if changes.pause_scale != 1.0 {
                    step.place.reading = scale(step.place.reading);
                    for wait in step.place.waits.iter_mut() {
                        wait.pause = scale(wait.pause);
                    }
                }
            }
            block
        })
    }

    /// Lends the same steps, one by one. If they are most of the workload's, other cores have little
    /// to do, so one of those visits them while this one reads.
    pub fn each_step(
        &self,
        application: usize,
        changes: Changed,
        mut visit: impl FnMut(&Step) + Send,
    ) {
        let all: usize = self.applications.iter().map(Application::step_count).sum();
        let blocks = self.blocks(application, changes);
        match 2 * self.applications[application].step_count() > all {
            true => visit_piped(blocks, visit),
            false => blocks.for_each(|block| block.iter().for_each(&mut visit)),
        }
    }

    /// Its summary, for comparing with `other`'s. A site that is slowed until its pages come back to
    /// back looks like a job, but the pauses between them are still no work of the client's.
    pub fn summary_beside(&self, other: &Self) -> Summary {
        let mut summary = self.summary.clone();
        for own in self.applications.iter().filter(|own| !own.serves_pages()) {
            if other.applications.iter().any(|it| it.name == own.name && it.serves_pages()) {
                Idle::between_pages(&own.steps, &self.capture.tables).take_from(&mut summary);
            }
        }
        summary
    }

    /// Joins what was found of each application to what was found of the server.
    fn new(recording: Recording, fitted: Vec<(Application, Sums)>, capture: &Arc<Capture>) -> Self {
        let mut summary = recording.profile.finish();
        let mut applications = Vec::new();
        for ((mut application, sums), index) in fitted.into_iter().zip(0..) {
            application.model.sharing = capture.server.of(index);
            application.scatter =
                sums.scatter.finish(capture.server.met(index), application.steps.tick);
            sums.idle.take_from(&mut summary);
            applications.push(application);
        }
        find_scripts(&mut applications, &capture.options);
        Self {
            applications,
            summary,
            census: recording.census,
            origin: recording.first_start.unwrap_or(0),
            sweep: Vec::new(),
            capture: capture.clone(),
        }
    }
}

/// `rosters` are the applications' names and peers.
fn fit_all(rosters: &[(Text, Vec<u32>)], setting: &Setting<'_>) -> Vec<(Application, Sums)> {
    let size = |(_, peers): &(Text, Vec<u32>)| {
        setting.recording.parts.work(peers, setting.tables) as usize
    };
    largest_first(rosters, size, |(name, peers)| Application::fit(name, peers, setting))
}

/// Returns the names that are no longer those of all their peers.
fn rename(tables: &mut Tables, naming: &Naming) -> HashSet<Text> {
    let mut old = HashSet::default();
    for peer in &mut tables.peers {
        let name = naming.name(&peer.who);
        if naming.told_apart(&name).is_some() {
            old.insert(std::mem::replace(&mut peer.application, name));
        }
    }
    old
}

/// The recordings that have requests, or else the first. Of two with one delay, the longer is first.
fn in_order_of_delay(mut recordings: Vec<Recording>) -> Vec<Recording> {
    let is_swept = recordings[1..].iter().any(|it| it.profile.requests() > 0);
    if !is_swept {
        recordings.truncate(1);
        return recordings;
    }
    recordings.retain(|recording| recording.profile.requests() > 0);
    recordings.sort_by_key(|it| (it.swept_rtt, std::cmp::Reverse(it.profile.requests())));
    recordings
}

/// A job that logs in just as another on its machine has finished, with no other at work there, is
/// the next line of a script.
fn find_scripts(applications: &mut [Application], options: &Options) {
    let life = |(at, it): (usize, &Application)| {
        if options.hints.of([&it.name, &it.name_in_login]) == Some(Hint::PerConnection) {
            return None;
        }
        let [start, end] = it.during?;
        Some((it.host.filter(|_| !it.serves_pages())?, start, end, at))
    };
    let mut lives: Vec<_> = applications.iter().enumerate().filter_map(life).collect();
    lives.sort_unstable();
    for on_host in lives.chunk_by(|a, b| a.0 == b.0) {
        let mut last: Option<(Nanos, usize)> = None;
        for &(_, start, end, at) in on_host {
            let pause = |(ended, other): (Nanos, usize)| Some((other, start.checked_sub(ended)?));
            applications[at].follows = last.and_then(pause).filter(|&(_, pause)| pause < IDLE);
            last = last.max(Some((end, at)));
        }
    }
}
