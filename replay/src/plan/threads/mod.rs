//! Who waits for whom. The wire shows no threads, so they are inferred from the timing.
//!
//! Each application's steps get a [`Role`] from the tests in [`timers`], [`crowd`], [`barriers`]
//! and [`sharing`].
//! [`linker`] then turns roles into waits. Wherever the evidence allows more than one answer, a
//! [`Judge`] says so, and the window is read twice more: as loosely and as strictly as it can be.

mod barriers;
mod bursts;
mod connects;
mod crowd;
mod evidence;
mod forced;
mod linker;
mod scene;
mod sharing;
mod stats;
mod timers;
mod view;

use sqlhop_capture::record::{Gap, Nanos};

use super::{Doubt, Lead, Step, StepId, StepKind};
use linker::Linker;
use scene::{Kind, Lines, Scene};

const MS: Nanos = 1_000_000;
/// A busy machine may stall a thread for this long.
const STALL: Nanos = 250 * MS;

/// How a client's connections are driven.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Threads {
    #[default]
    Infer,
    /// This many threads on each client host, sharing its connections.
    Count(u32),
    /// Each connection goes on by itself.
    PerConnection,
    /// Every burst of requests starts when it did, whatever came before.
    Arrivals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reading {
    Loosest,
    Likeliest,
    Strictest,
}

/// Answers for one reading, and remembers whether the readings ever differed.
struct Judge {
    reading: Reading,
    doubted: bool,
}

impl Judge {
    /// Whether to take the more serial of two answers. `likely` says which is the better guess.
    fn serial(&mut self, likely: bool, sure: bool) -> bool {
        self.doubted |= !sure;
        match self.reading {
            Reading::Loosest if !sure => false,
            Reading::Strictest if !sure => true,
            _ => likely,
        }
    }
}

/// How a step comes to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Role {
    /// The thread that made the previous step on its connection goes on.
    #[default]
    Follows,
    /// Any free thread takes it up, or a new one.
    Takes,
    /// As `Takes`, on a connection that lay unused while others worked.
    Wakes,
    /// It waits for the step at this place in the window.
    After(u32),
    /// By the clock, like the arrival before it.
    Arrives,
    /// By the clock, a period after its connection's last tick. A poller skips a late turn.
    Ticks { polls: bool },
}

/// A step's role, and what the linker needs to know of the steps around it.
#[derive(Clone, Copy, Debug, Default)]
struct Part {
    role: Role,
    /// Whether its thread is free for another connection when it ends.
    frees: bool,
    /// Whether, as [`Role::After`], it is that step's thread and not one which that thread started.
    inherits: bool,
    /// The threads that are busy as it starts, itself included, and the threads that there are.
    level: u32,
    width: u32,
    /// Whether the evidence for a thread going on from one connection to the next is good.
    sure: bool,
    /// Its threads share the work, so they would all be busy for as long as there is any.
    shares_work: bool,
    /// Its pool has more connections than there are threads.
    spare_connections: bool,
    /// It is a poller's.
    polls: bool,
    /// A pause before it of this much is a user thinking.
    thinking: Option<Nanos>,
}

pub(super) struct Inference {
    threads: Threads,
    lines: Lines,
    linker: Linker,
    /// The loosest and strictest readings, for as long as they have differed from the likeliest.
    others: Option<[Linker; 2]>,
    forced: forced::Forced,
}

impl Inference {
    pub fn new(threads: Threads) -> Self {
        let (lines, linker, forced) = Default::default();
        Self { threads, lines, linker, others: None, forced }
    }

    /// Gives the first `ready` of `steps` their waits. All are in order of start, and numbered.
    pub fn settle(&mut self, steps: &mut [Step], ready: usize, gaps: &[Gap]) {
        let scene = Scene::new(&self.lines, steps, ready);
        let before = self.linker.clone();
        let mut judge = Judge { reading: Reading::Likeliest, doubted: false };
        let parts = self.cast(&scene, &mut judge);
        let common = scene.common_patterns();
        self.linker.link(&scene, &parts, &mut judge, |at, link| {
            let step = &mut steps[at];
            (step.wait, step.thread, step.lead) = (link.wait, link.thread, link.lead);
            step.polls = parts[at].polls && self.threads == Threads::Infer;
            let node = &scene.nodes[at];
            // Threads that log in side by side are all there by their first requests.
            let first = node.next.filter(|_| node.kind == Kind::Connect && !parts[at].frees);
            let later = first.map_or(0, |first| parts[first as usize].level);
            step.parallel = parts[at].width.max(parts[at].level).max(later).max(1);
            step.common = common.contains(&node.pattern);
        });

        if matches!(self.threads, Threads::Count(_) | Threads::PerConnection) {
            self.forced.link(self.threads, &scene, &mut steps[..ready]);
        } else if judge.doubted && self.threads == Threads::Infer {
            let mut others = self.others.take().unwrap_or_else(|| [before.clone(), before]);
            for (linker, reading) in others.iter_mut().zip([Reading::Loosest, Reading::Strictest]) {
                self.read_again(linker, reading, &scene, &mut steps[..ready]);
            }
            self.others = Some(others);
        } else {
            self.others = None;
        }
        self.lines.advance(&scene, &steps[..ready]);
        self.annotate(&scene, &mut steps[..ready], gaps);
    }

    fn cast(&self, scene: &Scene, judge: &mut Judge) -> Vec<Part> {
        let mut parts = vec![Part::default(); scene.nodes.len()];
        timers::cast(scene, &mut parts, judge);
        for members in &scene.clients {
            let untimed = timers::untimed(scene, members, &parts);
            let pools = connects::cast(scene, &untimed, &mut parts);
            connects::share_sessions(scene, &untimed, &mut parts);
            let told = self.threads == Threads::Arrivals;
            if !crowd::cast(scene, &untimed, &mut parts, judge, &pools, told) {
                sharing::cast(scene, &untimed, &mut parts, judge);
            }
            connects::start_work(scene, &pools, &mut parts);
            sharing::count_threads(scene, &untimed, &mut parts);
        }
        parts
    }

    fn read_again(&self, linker: &mut Linker, reading: Reading, scene: &Scene, steps: &mut [Step]) {
        let mut judge = Judge { reading, doubted: false };
        let parts = self.cast(scene, &mut judge);
        linker.link(scene, &parts, &mut judge, |at, link| {
            let step = &mut steps[at];
            if link.wait == step.wait {
                return;
            }
            let same = || Doubt { loosest: step.wait.clone(), strictest: step.wait.clone() };
            let doubt = step.doubt.get_or_insert_with(|| Box::new(same()));
            match reading {
                Reading::Loosest => doubt.loosest = link.wait,
                _ => doubt.strictest = link.wait,
            }
        });
    }

    fn annotate(&self, scene: &Scene, steps: &mut [Step], gaps: &[Gap]) {
        let Some(first) = steps.first().map(|step| (step.id, step.start)) else { return };
        let gaps: Vec<&Gap> =
            gaps.iter().filter(|gap| gap.to.saturating_add(60_000 * MS) > first.1).collect();
        let mut named: Vec<StepId> = self.forced.remembered().collect();
        for linker in self.others.iter().flatten().chain([&self.linker]) {
            named.extend(linker.remembered());
        }
        for (at, step) in steps.iter_mut().enumerate() {
            named.extend(step.wait.steps());
            if let Some(doubt) = &step.doubt {
                named.extend(doubt.loosest.steps().chain(doubt.strictest.steps()));
            }
            step.reading = scene.reading(at);
            let since = step.start.saturating_sub(step.wait.pause);
            let source = step.conn().source();
            let lost = |gap: &&Gap| gap.source == source && gap.from < step.start && gap.to > since;
            if step.lead == Lead::Work
                && !matches!(step.kind, StepKind::Close)
                && gaps.iter().any(lost)
            {
                step.lead = Lead::Idle;
            }
        }
        for id in named {
            if let Some(step) = id.checked_sub(first.0).and_then(|at| steps.get_mut(at as usize)) {
                step.awaited = true;
            }
        }
    }
}
