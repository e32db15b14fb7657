//! Fits one application: steps, then pages, kinds, sources, pools and loops.

use foldhash::HashMap;
use sqlhop_capture::record::{Gap, Nanos, Text};

use crate::census::Coverage;
use crate::executor::{Cue, Lead, Wait};
use crate::limit::cut_handovers;
use crate::loops::Cycle;
use crate::model::{Model, Source};
use crate::options::{Hint, Options};
use crate::pages::{self, Groups, Kind, Link, Nodes, sort_into_kinds};
use crate::patterns::IDLE;
use crate::pauses::Idle;
use crate::pools::{Evidence, Pool};
use crate::repeats::{find_loops, side_by_side, threads};
use crate::scatter::{Gatherer, Scatter};
use crate::sources::{self, Work};
use crate::table::{Members, Place, Recording, Spool, Step, StepKind, Store, Stored, Tables};
use crate::waits::Waits;

/// Percentiles are taken from about this many of an application's pages at most, spread evenly.
const SAMPLE: usize = 200_000;

/// An application, as its own traffic shows it. No other's has any part in this.
pub struct Application {
    pub name: Text,
    /// What its busiest connections called themselves, and their driver.
    pub name_in_login: Text,
    pub driver: Text,
    /// Of the steps that the filters choose.
    pub connections: u64,
    pub coverage: Coverage,
    pub model: Model,
    /// The sources that fit, the likeliest first. A step has a wait for each.
    pub candidates: Vec<Source>,
    /// In order of start.
    pub pages: Vec<Page>,
    pub kinds: Vec<Kind>,
    pub pools: Vec<Pool>,
    /// Its loops, by [`crate::loops::InLoop::id`].
    pub cycles: Vec<Cycle>,
    pub scatter: Scatter,
    /// The application whose end starts it, as the line before it in a script, and the pause between.
    pub follows: Option<(usize, Nanos)>,
    /// The machine that it runs on, if that is one.
    pub(crate) host: Option<u32>,
    /// In order of start.
    pub(crate) steps: Spool<Step>,
}

/// A site's page, or a job's round or transaction.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    pub start: Nanos,
    pub end: Nanos,
    /// Indexes [`Application::kinds`]. A timer's poll, and a mere login or keep-alive, have none.
    pub kind: Option<u16>,
    pub polls: bool,
}

/// What all applications of a recording are fitted with.
pub(crate) struct Setting<'a> {
    pub tables: &'a Tables,
    pub recording: &'a Recording,
    /// By peer, the name of the recording's part that has its steps.
    pub filed_under: &'a [Text],
    pub options: &'a Options,
    pub gaps: &'a [Gap],
    pub store: &'a Store,
}

/// What is summed over an application's steps as they are fitted.
pub(crate) struct Sums {
    pub idle: Idle,
    pub scatter: Gatherer,
}

impl Application {
    /// `peers` index [`Tables::peers`], the busiest first.
    pub(crate) fn fit(name: &Text, peers: &[u32], setting: &Setting<'_>) -> (Self, Sums) {
        let Setting { tables, options, recording, .. } = *setting;
        let busiest = peers.first().map(|&peer| &tables.peers[peer as usize]);
        let name_in_login = busiest.map(|peer| peer.who.application.clone()).unwrap_or_default();
        let names = [name.as_str(), name_in_login.as_str()];
        let hint = options.hints.of(names).unwrap_or_default();
        let members = Members::of(peers, recording, setting.filed_under);
        let (nodes, order) = Nodes::of(&members, tables);

        let (links, handed_over) = link(&nodes, hint);
        let chains = Groups::chains(&nodes, &links);
        let all = (0..chains.list.len() as u32).collect();
        let work = Work {
            nodes: &nodes,
            links: &links,
            chains: &chains,
            members: all,
            handed_over: &handed_over,
            origin: recording.first_start.unwrap_or(0),
        };
        let sources = sources::choose(work, tables, hint);
        let chain_of = |page: usize| chains.of[sources.pages.list[page].first as usize] as usize;
        let counted: Vec<bool> =
            (0..sources.pages.list.len()).map(|page| sources.counted[chain_of(page)]).collect();
        let (kinds, kind_of) = sort_into_kinds(&nodes, &sources.pages, |page| counted[page]);

        let processes = nodes.processes as u32;
        let mut model = Model { sources: sources.findings.clone(), processes, ..Model::default() };
        let evidence =
            Evidence { nodes: &nodes, links: &links, sources: &sources, counted: &counted, tables };
        let pools =
            evidence.pools(hint, options.pool_sizes.of(names), options.framework, &mut model);
        let threads = threads(&chains, &sources);
        let (cycles, looped) = find_loops(&nodes, &threads, tables);
        let waits = Waits::new(&nodes, &links, &chains, &sources.wirings, setting.gaps);
        let parallel = side_by_side(&nodes, &threads, sources.wirings[0].source);

        let place = |at: usize| {
            let node = &nodes.list[at];
            let page = sources.pages.of[at];
            let next = waits.next(at);
            let pause_after =
                next.map_or(0, |next| nodes.list[next].start.saturating_sub(node.end));
            let waits_here = waits.of(at);
            let comes_from = match waits_here[0].cue {
                Cue::End(other) => Some(nodes.list[other as usize].line),
                _ => None,
            };
            Place {
                id: at as u64,
                waits: waits_here,
                page,
                opens: sources.pages.list[page as usize].first as usize == at,
                closes: sources.pages.list[page as usize].latest as usize == at,
                leads_on: waits.leads_on(at),
                thread: threads[at],
                parallel: parallel[node.symbol as usize],
                moved: comes_from.is_some_and(|line| line != node.line),
                reading: if pause_after <= node.reading() { pause_after } else { 0 },
                checkout: pools.checkouts.get(at).copied().flatten(),
                looped: looped[at],
            }
        };
        let (steps, sums) = write_steps(&members, &order, setting, &nodes, place);
        let page = |(at, (group, kind)): (usize, (&pages::Group, Option<u16>))| Page {
            start: group.start,
            end: group.end,
            kind,
            polls: sources.polls[chain_of(at)],
        };
        let mut addresses = peers.iter().map(|&peer| tables.peers[peer as usize].address);
        let mut application = Self {
            name: name.clone(),
            driver: busiest.map(|peer| peer.library()).unwrap_or_default(),
            name_in_login,
            connections: 0,
            coverage: Coverage::default(),
            model,
            candidates: sources.wirings.iter().map(|wiring| wiring.source).collect(),
            pages: sources.pages.list.iter().zip(kind_of).enumerate().map(page).collect(),
            kinds,
            pools: pools.list,
            cycles,
            scatter: Scatter::default(),
            follows: None,
            host: addresses.next().filter(|&first| addresses.all(|address| address == first)),
            steps,
        };
        application.name_kinds(tables);
        for (connections, coverage) in peers.iter().filter_map(|it| recording.peers.get(it)) {
            application.connections += connections;
            application.coverage += coverage;
        }
        (application, sums)
    }

    /// Whether a page is among those that percentiles are taken from.
    pub fn samples(&self, page: u32) -> bool {
        // An odd stride does not keep meeting one kind of a short cycle.
        (page as usize).is_multiple_of((self.pages.len() / SAMPLE) | 1)
    }

    /// With its connections' closes.
    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// Whether people wait for its pages one by one, and not for the end of it all.
    pub fn serves_pages(&self) -> bool {
        self.candidates[0].serves_pages()
    }

    /// The likeliest candidate under which each thread keeps its own work.
    pub fn candidate_on_shares(&self) -> usize {
        self.candidates.iter().position(|it| !matches!(it, Source::Queue(_))).unwrap_or(0)
    }
}

/// Also returns [`Work::handed_over`].
fn link(nodes: &Nodes, hint: Hint) -> (Vec<Option<Link>>, Vec<u32>) {
    let mut links = pages::link(nodes);
    let handed_over = cut_handovers(nodes, &mut links);
    if hint == Hint::PerConnection {
        for (link, node) in links.iter_mut().zip(&nodes.list) {
            *link = link.and(node.own()).map(|own| Link::After(own as u32));
        }
    }
    (links, handed_over)
}

/// Stores the steps in order of start, each with its place.
fn write_steps(
    members: &Members<'_>,
    order: &[Stored],
    setting: &Setting<'_>,
    nodes: &Nodes,
    place: impl Fn(usize) -> Place,
) -> (Spool<Step>, Sums) {
    let mut pick = members.picker();
    let mut steps = Spool::new(setting.store);
    let mut sums = Sums { idle: Idle::default(), scatter: Gatherer::new(nodes.list.len()) };
    let mut last_ends: HashMap<u64, Nanos> = HashMap::default();
    let mut work = 0..nodes.list.len();
    for &stored in order {
        let Some(mut step) = pick(stored) else { break };
        let last_end = last_ends.insert(step.connection, step.end());
        if step.kind.is_work() {
            let Some(node) = work.next() else { break };
            step.place = place(node);
            step.warmed_by = nodes.line(&nodes.list[node]).warmed_by();
            step.windowed |= step.warmed_by > 0;
            step.cost.fit_into(step.wait().pause.saturating_add(nodes.tick));
            sums.scatter.add(&step, nodes.list[node].symbol);
        } else {
            let pause = last_end.map_or(0, |end| step.start.saturating_sub(end));
            step.place.waits.push(Wait::new(Cue::Own, pause.min(IDLE), Lead::Idle));
        }
        if step.kind == StepKind::Close {
            last_ends.remove(&step.connection);
        }
        sums.idle.add(&step, setting.tables);
        steps.push(step);
    }
    (steps, sums)
}
