//! What an application's threads repeat: their loops, and the statements that they run side by side.

use foldhash::HashSet;

use crate::loops::{Cycle, Finder, InLoop, Sent};
use crate::model::Source;
use crate::pages::{Groups, Nodes};
use crate::sources::Sources;
use crate::table::Tables;

/// By node, what a loop may reach over: a site's page, or all that one of a job's threads does.
pub(crate) fn threads(chains: &Groups, sources: &Sources) -> Vec<u32> {
    let wiring = &sources.wirings[0];
    if wiring.source.serves_pages() {
        return sources.pages.of.clone();
    }
    chains.of.iter().map(|&chain| wiring.threads[chain as usize]).collect()
}

/// The loops, and by node its place in one.
pub(crate) fn find_loops(
    nodes: &Nodes,
    threads: &[u32],
    tables: &Tables,
) -> (Vec<Cycle>, Vec<Option<InLoop>>) {
    /// A long thread is scanned this many requests at a time, each stretch going on from the last.
    const STRETCH: usize = 1 << 16;
    let mut order: Vec<u32> = (0..threads.len() as u32).collect();
    order.retain(|&at| !nodes.list[at as usize].is_login());
    order.sort_by_key(|&at| threads[at as usize]);
    let mut finder = Finder::default();
    let mut looped = vec![None; threads.len()];
    let mut places = Vec::new();
    for thread in order.chunk_by(|a, b| threads[*a as usize] == threads[*b as usize]) {
        let mut before = None;
        for stretch in thread.chunks(STRETCH) {
            let mut requests = Vec::with_capacity(stretch.len());
            let mut shapes = Vec::with_capacity(stretch.len());
            for node in stretch.iter().map(|&at| &nodes.list[at as usize]) {
                let statement = &tables.statements[node.statement as usize];
                let (rows, values) = (node.rows.into(), node.values.into());
                requests.push(Sent { call: &statement.call, rows, values });
                shapes.push(statement.shape);
            }
            places.clear();
            finder.scan(&requests, shapes, before, &mut places);
            before = places.last().copied().flatten();
            for (&at, place) in stretch.iter().zip(&places) {
                looped[at as usize] = *place;
            }
        }
    }
    (finder.cycles().to_vec(), looped)
}

/// By symbol, how many of a job's threads run it side by side.
pub(crate) fn side_by_side(nodes: &Nodes, threads: &[u32], source: Source) -> Vec<u32> {
    let most = if source.serves_pages() { 1 } else { source.count().max(1) as usize };
    let mut runners: Vec<HashSet<u32>> = vec![HashSet::default(); nodes.symbols.len()];
    for (node, &thread) in nodes.list.iter().zip(threads) {
        let runners = &mut runners[node.symbol as usize];
        if runners.len() < most {
            runners.insert(thread);
        }
    }
    runners.iter().map(|runners| runners.len() as u32).collect()
}
