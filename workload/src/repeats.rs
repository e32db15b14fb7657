//! What an application's threads repeat: their loops, and the statements that they run side by side.

use foldhash::{HashMap, HashSet};

use crate::loops::{Cycle, Finder, InLoop, MIN_RUN, Sent};
use crate::pages::{Group, Groups, Nodes};
use crate::sources::Sources;
use crate::table::{Column, Tables};

/// Nodes are scanned this many at a time, with each thread going on from where it was.
const AT_A_TIME: u32 = 1 << 16;

pub(crate) struct Repeats {
    pub cycles: Vec<Cycle>,
    /// By node, what a loop may reach over: a site's page, or all that one of a job's threads does.
    pub threads: Column<u32>,
    /// By node, its place in a loop.
    pub looped: Column<Option<InLoop>>,
    /// By symbol, the threads of a job that run it side by side.
    pub runners: Vec<HashSet<u32>>,
}

/// One request of a thread.
struct Request {
    thread: u32,
    node: u32,
    statement: u32,
    rows: u32,
    values: u32,
}

impl Repeats {
    pub fn find(nodes: &Nodes<'_>, chains: &Groups, sources: &Sources, tables: &Tables) -> Self {
        let wiring = &sources.wirings[0];
        let is_site = wiring.source.serves_pages();
        let most = if is_site { 1 } else { wiring.source.count().max(1) as usize };
        let mut runners = vec![HashSet::default(); nodes.client.symbols.len()];
        let (mut threads, mut looped) = (nodes.column(), nodes.column());
        let mut finder = Finder::default();
        // By thread, the place of its last request so far.
        let mut under_way: HashMap<u32, InLoop> = HashMap::default();
        let mut requests = Vec::new();
        let mut each =
            nodes.list.iter().zip(if is_site { &sources.pages.of } else { &chains.of }.iter());
        for start in (0..nodes.list.len()).step_by(AT_A_TIME as usize) {
            for ((at, node), (_, group)) in each.by_ref().take(AT_A_TIME as usize) {
                let thread = if is_site { group } else { wiring.thread(group) };
                threads.push(thread);
                let runners = &mut runners[node.symbol as usize];
                if runners.len() < most {
                    runners.insert(thread);
                }
                let is_brief = |page: &Group| (page.steps as usize) < MIN_RUN;
                if !(node.is_login() || is_site && sources.pages.list.with(group, is_brief)) {
                    let (statement, rows, values) = (node.statement, node.rows, node.values);
                    requests.push(Request { thread, node: at, statement, rows, values });
                }
            }
            // A page waits to be scanned whole, unless it is very long.
            let goes_on = |page: u32| {
                sources.pages.list.get(page).latest.checked_sub(start) >= Some(AT_A_TIME)
            };
            let is_recent = |page: u32| sources.pages.list.get(page).first >= start;
            let waits = |it: &mut Request| is_site && is_recent(it.thread) && goes_on(it.thread);
            let waiting: Vec<Request> = requests.extract_if(.., waits).collect();
            requests.sort_by_key(|request| request.thread);
            let mut places = Vec::with_capacity(requests.len());
            for own in requests.chunk_by(|a, b| a.thread == b.thread) {
                let thread = own[0].thread;
                scan(&mut finder, own, under_way.remove(&thread), tables, &mut places);
                if let Some(&Some(last)) = places.last().filter(|_| !is_site || goes_on(thread)) {
                    under_way.insert(thread, last);
                }
            }
            for (request, place) in requests.drain(..).zip(places).filter(|it| it.1.is_some()) {
                looped.set(request.node, place);
            }
            requests.extend(waiting);
        }
        Self { cycles: finder.cycles().to_vec(), threads, looped, runners }
    }
}

/// See [`Finder::scan`].
fn scan(
    finder: &mut Finder,
    requests: &[Request],
    before: Option<InLoop>,
    tables: &Tables,
    places: &mut Vec<Option<InLoop>>,
) {
    let sent = |request: &Request| {
        let statement = &tables.statements[request.statement as usize];
        let (rows, values) = (request.rows.into(), request.values.into());
        (Sent { call: &statement.call, rows, values }, statement.shape)
    };
    let (requests, shapes): (Vec<_>, _) = requests.iter().map(sent).unzip();
    finder.scan(&requests, shapes, before, places);
}
