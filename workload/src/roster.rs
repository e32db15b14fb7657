//! Which peers make one application. Names only label the traffic: two that one thread takes turns
//! on are one application, and `naming` tells apart two that share a name.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use sqlhop_capture::record::Text;

use crate::chance::{CONVINCING, SEVERAL, excess};
use crate::pages::{self, Client};
use crate::table::{Members, Recording, Store, Tables};

/// The share of its steps in which a name must follow another, or be followed, to be part of it.
const ENTWINED: f64 = 0.05;

/// How often a step of one name is linked to one of another, and how often it comes close after one.
#[derive(Default)]
struct Crossings {
    linked: f64,
    close: f64,
}

/// The applications of `recordings`, each as its peers with the busiest first, in order of name.
pub(crate) fn applications(
    recording: &Recording,
    tables: &Tables,
    requests: &[u64],
    store: &Store,
) -> Vec<(Text, Vec<u32>)> {
    let mut named: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for (peer, number) in tables.peers.iter().zip(0..) {
        named.entry(peer.application.as_str()).or_default().push(number);
    }
    let mut all: Vec<Vec<u32>> = named.into_values().collect();
    let index_of: HashMap<u32, usize> = all
        .iter()
        .enumerate()
        .flat_map(|(at, peers)| peers.iter().map(move |&it| (it, at)))
        .collect();

    // The applications that each process is known by. Without its id, it may be any number of them.
    let mut sharing: BTreeMap<u32, BTreeSet<usize>> = BTreeMap::new();
    for (peer, number) in tables.peers.iter().zip(0..).filter(|it| it.0.who.process != 0) {
        sharing.entry(peer.process).or_default().insert(index_of[&number]);
    }
    let families: BTreeSet<BTreeSet<usize>> =
        sharing.into_values().filter(|it| it.len() > 1).collect();
    let mut leaders: Vec<usize> = (0..all.len()).collect();
    for family in families {
        let peers: Vec<u32> = family.iter().flat_map(|&at| all[at].iter().copied()).collect();
        let members = recording.parts.of(&peers, tables);
        for pair in entwined(&members, tables, &index_of, store) {
            let [kept, dropped] = pair.map(|at| leaders[at]);
            for leader in leaders.iter_mut().filter(|leader| **leader == dropped) {
                *leader = kept;
            }
        }
    }
    for (at, &leader) in leaders.iter().enumerate().filter(|(at, leader)| at != *leader) {
        let peers = std::mem::take(&mut all[at]);
        all[leader].extend(peers);
    }
    let name = |mut peers: Vec<u32>| {
        peers.sort_by_key(|&peer| std::cmp::Reverse(requests[peer as usize]));
        Some((tables.peers[*peers.first()? as usize].application.clone(), peers))
    };
    all.into_iter().filter_map(name).collect()
}

/// The pairs of applications among `members` whose steps follow each other beyond chance.
fn entwined(
    members: &Members,
    tables: &Tables,
    index_of: &HashMap<u32, usize>,
    store: &Store,
) -> Vec<[usize; 2]> {
    let (client, nodes) = Client::read(members.blocks(), tables, store);
    let application = |line: u32| index_of[&client.lines[line as usize].peer];
    let mut steps: HashMap<usize, f64> = HashMap::default();
    let mut pairs: BTreeMap<[usize; 2], Crossings> = BTreeMap::new();
    let sample = pages::neighbours(&client, &nodes);
    for lines in &sample {
        let own = application(lines.own);
        *steps.entry(own).or_default() += 1.0;
        let pair = |other: usize| (other != own).then_some([own.min(other), own.max(other)]);
        if let Some(pair) = lines.linked.map(application).and_then(pair) {
            pairs.entry(pair).or_default().linked += 1.0;
        }
        if let Some(pair) = lines.close.map(application).and_then(pair) {
            pairs.entry(pair).or_default().close += 1.0;
        }
    }
    pairs.retain(|[a, b], &mut Crossings { linked, close }| {
        // Where a trace's clock is too coarse to link them, their order still shows.
        let in_random_order = 2.0 * steps[a] * steps[b] / sample.len() as f64;
        excess(close, in_random_order) >= CONVINCING
            || linked >= (ENTWINED * steps[a].min(steps[b])).max(SEVERAL as f64)
    });
    pairs.into_keys().collect()
}
