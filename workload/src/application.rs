//! Fits one application: steps, then pages, kinds, sources, pools and loops.

use sqlhop_capture::record::{Gap, Nanos, Text};

use crate::alongside::alongside;
use crate::census::Coverage;
use crate::loops::Cycle;
use crate::model::{Model, Source};
use crate::options::{Hint, Options};
use crate::pages::{self, Client, Group, Groups, Kind, Nodes, choose_examples, sort_into_kinds};
use crate::places::Places;
use crate::pools::{Evidence, Pool};
use crate::repeats::Repeats;
use crate::scatter::Scatter;
use crate::sources::{self, Sources, Work};
use crate::sums::{Summing, Sums};
use crate::table::{Column, Page, Place, Recording, Shelved, Spool, Steps, Store, Tables};
use crate::waits::Waits;

/// Percentiles are taken from about this many of an application's pages at most, spread evenly.
const SAMPLE: u32 = 200_000;

/// An application, as its own traffic shows it. No other's has any part in this.
pub struct Application {
    pub name: Text,
    /// What its busiest connections called themselves, and their driver.
    pub name_in_login: Text,
    pub driver: Text,
    /// Of the steps that the filters choose.
    pub connections: u64,
    pub requests: u64,
    pub coverage: Coverage,
    pub model: Model,
    /// The sources that fit, the likeliest first. A step has a wait for each.
    pub candidates: Vec<Source>,
    /// It sends some statements side by side.
    pub fans_out: bool,
    /// In order of start.
    pub pages: Shelved<Page>,
    /// When the first of those began, and the last ended.
    pub during: Option<[Nanos; 2]>,
    pub kinds: Vec<Kind>,
    pub pools: Vec<Pool>,
    /// Its loops, by [`crate::loops::InLoop::id`].
    pub cycles: Vec<Cycle>,
    pub scatter: Scatter,
    /// The application whose end starts it, as the line before it in a script, and the pause between.
    pub follows: Option<(usize, Nanos)>,
    /// The machine that it runs on, if that is one.
    pub(crate) host: Option<u32>,
    pub(crate) steps: Steps,
}

/// What all applications of a recording are fitted with.
pub(crate) struct Setting<'a> {
    pub tables: &'a Tables,
    pub recording: &'a Recording,
    pub options: &'a Options,
    pub gaps: &'a [Gap],
    /// For what is kept, and for what is needed only while fitting.
    pub store: &'a Store,
    pub scratch: &'a Store,
}

impl Application {
    /// `peers` index [`Tables::peers`], the busiest first.
    pub(crate) fn fit(name: &Text, peers: &[u32], setting: &Setting<'_>) -> (Self, Sums) {
        let Setting { tables, options, recording, .. } = *setting;
        let busiest = peers.first().map(|&peer| &tables.peers[peer as usize]);
        let name_in_login = busiest.map(|peer| peer.who.application.clone()).unwrap_or_default();
        let names = [name.as_str(), name_in_login.as_str()];
        let hint = options.hints.of(names).unwrap_or_default();
        let members = recording.parts.of(peers, tables);
        let mut summing =
            Summing::new(recording.parts.work(peers, tables), tables, setting.scratch);
        let blocks =
            members.blocks().inspect(|block| block.iter().for_each(|step| summing.read(step)));
        let (client, list) = Client::read(blocks, tables, setting.scratch);
        let nodes = pages::link(&client, list, hint == Hint::PerConnection, setting.scratch);
        let chains = Groups::chains(&nodes);
        let origin = recording.first_start.unwrap_or(0);
        let work = Work { nodes: &nodes, chains: &chains, polls: nodes.column(), origin };
        let sources = sources::choose(work, tables, hint);

        let processes = client.processes as u32;
        let mut model = Model { sources: sources.findings.clone(), processes, ..Model::default() };
        let sort = {
            let (nodes, sources) = (nodes.clone(), sources.clone());
            move || sorted_pages(&nodes, &sources, setting.store)
        };
        let find_repeats = {
            let (nodes, chains, sources) = (nodes.clone(), chains.clone(), sources.clone());
            move || Repeats::find(&nodes, &chains, &sources, tables)
        };
        let find_waits = || {
            let evidence = Evidence { nodes: &nodes, sources: &sources, tables };
            let given = options.pool_sizes.of(names);
            let pools = evidence.pools(hint, given, options.framework, &mut model);
            (pools, Waits::new(&nodes, &chains, &sources.wirings, setting.gaps))
        };
        let (((pages, kinds), repeats), (pools, waits)) =
            alongside(|| rayon::join(sort, find_repeats), find_waits);
        let places = Places {
            nodes: &nodes,
            pages: &sources.pages,
            waits,
            repeats: &repeats,
            checkouts: &pools.checkouts,
        };
        let places = store_places(&places, &mut summing, setting.store);
        let sums = summing.sums;
        let mut addresses = peers.iter().map(|&peer| tables.peers[peer as usize].address);
        let mut application = Self {
            name: name.clone(),
            driver: busiest.map(|peer| peer.library()).unwrap_or_default(),
            name_in_login,
            connections: 0,
            requests: sums.requests,
            coverage: Coverage::default(),
            model,
            candidates: sources.wirings.iter().map(|wiring| wiring.source).collect(),
            fans_out: nodes.fans_out,
            during: client.last_end.map(|end| [pages.get(0).start, end]),
            pages: pages.shelve(),
            kinds,
            pools: pools.list,
            cycles: repeats.cycles,
            scatter: Scatter::default(),
            follows: None,
            host: addresses.next().filter(|&first| addresses.all(|address| address == first)),
            steps: Steps { members, places, tick: client.tick },
        };
        application.name_kinds(tables, setting.scratch);
        for (connections, coverage) in peers.iter().filter_map(|it| recording.peers.get(it)) {
            application.connections += connections;
            application.coverage += coverage;
        }
        (application, sums)
    }

    /// The share of its pages that percentiles are taken from.
    pub fn sampled_share(&self) -> f64 {
        f64::from(SAMPLE) / f64::from(self.pages.len().max(SAMPLE))
    }

    /// Its logins and requests, chosen or not.
    pub fn step_count(&self) -> usize {
        self.steps.places.len()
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

/// Its pages, and their kinds.
fn sorted_pages(nodes: &Nodes<'_>, sources: &Sources, store: &Store) -> (Column<Page>, Vec<Kind>) {
    let (mut kinds, kind_of) = sort_into_kinds(nodes, &sources.pages, &sources.counted);
    let (mut pages, mut sizes) = (Column::new(store), nodes.column());
    for (at, Group { start, end, steps, selected, .. }) in sources.pages.list.iter() {
        let kind = kind_of(at);
        pages.push(Page { start, end, kind, polls: sources.polls.get(at) });
        sizes.push(kind.filter(|_| selected).map(|kind| (kind, steps)));
    }
    choose_examples(&mut kinds, sizes.present().map(|(at, (kind, steps))| (at, kind, steps)));
    (pages, kinds)
}

/// Stores each node's place, and adds it to the sums.
fn store_places(places: &Places<'_>, summing: &mut Summing<'_>, store: &Store) -> Spool<Place> {
    let placed = places.nodes.list.iter().map(|(at, node)| (at, node, places.of(at, &node)));
    sqlhop_base::pipe(placed, size_of_val, |mut placed| {
        let mut stored = Spool::new(store);
        while let Some((at, node, place)) = placed.lend() {
            summing.place(*at, node, place);
            stored.push(std::mem::take(place));
        }
        stored
    })
}
