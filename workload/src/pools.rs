//! The pools and threads that an application's pages queue for, and the steps that hold them.

use foldhash::HashMap;
use sqlhop_capture::record::Nanos;

use crate::chance::{CONVINCING, DOUBTFUL, quantile};
use crate::framework::Framework;
use crate::limit::{self, Limit, Spell};
use crate::model::{Model, PoolSize, Source};
use crate::options::Hint;
use crate::overlap::most_at_once;
use crate::pages::{Group, Link, Nodes};
use crate::pool_default::{self, Seen};
use crate::reading::Reading;
use crate::sources::Sources;
use crate::table::{Checkout, Tables};

/// One process's connections, or the threads that serve an application's pages.
#[derive(Clone, Copy, Debug)]
pub struct Pool {
    pub size: PoolSize,
    /// As [`Model::pool_idle`].
    pub idle: Option<u32>,
    /// The most connections that it had open in the recording.
    pub open: u32,
    /// The round trips of opening another.
    pub login_trips: f64,
}

impl Pool {
    /// The connections that it has without a login.
    pub fn kept(&self) -> u32 {
        self.idle.map_or(self.open, |idle| idle.min(self.open))
    }
}

/// An application's pools.
#[derive(Default)]
pub(crate) struct Pools {
    pub list: Vec<Pool>,
    /// By node. It is empty if nothing limits the application.
    pub checkouts: Vec<Option<Checkout>>,
}

/// What is known of an application before its pools are.
pub(crate) struct Evidence<'a> {
    pub nodes: &'a Nodes,
    pub links: &'a [Option<Link>],
    pub sources: &'a Sources,
    /// By page, whether it counts as the application's work.
    pub counted: &'a [bool],
    pub tables: &'a Tables,
}

impl Evidence<'_> {
    /// Also notes what it finds in `model`. `given` is the size of each process's pool.
    pub fn pools(
        &self,
        hint: Hint,
        given: Option<u32>,
        told: Option<Framework>,
        model: &mut Model,
    ) -> Pools {
        let source = self.sources.wirings[0].source;
        let open = self.open_connections();
        let most_open = open.iter().copied().max().unwrap_or(0);
        let processes = self.nodes.processes as u32;
        let checkouts = self.checkouts();
        let threads = match hint {
            Hint::Arrivals(threads) => threads,
            Hint::Threads(count) if source.is_open() => {
                Some(count.saturating_mul(self.nodes.hosts()))
            }
            _ => None,
        };
        match threads {
            Some(threads) => model.threads = PoolSize::Given(threads),
            None if source.serves_pages() => self.infer(&checkouts, most_open, told, model),
            None if given.is_none() => return Pools::default(),
            None => {}
        }
        // Of two limits, only the smaller is ever felt. Where there is one connection for each
        // thread, it is the threads, since a page goes to whichever is free.
        let thread_limit = model.threads.under(Reading::High).unwrap_or(u32::MAX);
        match given.map(|size| (size, size.saturating_mul(processes))) {
            Some((_, in_all)) if thread_limit == in_all && (threads.is_some() || processes > 1) => {
                model.threads = PoolSize::Given(in_all);
            }
            Some((size, in_all)) if thread_limit >= in_all => {
                (model.pool, model.pool_idle) = (PoolSize::Given(size), None);
                model.threads = PoolSize::None;
                if source.serves_pages() {
                    model.checkouts_queued = self.limit(self.spells(&checkouts)).handed_over;
                }
            }
            _ => {}
        }
        if model.threads != PoolSize::None {
            return self.by_page(model.threads, processes * most_open);
        }
        let login_trips = self.login_trips();
        let pool = |open| Pool { size: model.pool, idle: model.pool_idle, open, login_trips };
        Pools { list: open.into_iter().map(pool).collect(), checkouts }
    }

    /// Finds what limits a site: its threads or its pools. `open` is the most connections that one
    /// process had. A limit that is not proven is left to the high end of the range.
    fn infer(
        &self,
        checkouts: &[Option<Checkout>],
        open: u32,
        told: Option<Framework>,
        model: &mut Model,
    ) {
        let source = self.sources.wirings[0].source;
        let processes = self.nodes.processes as u32;
        let pages = self.limit(self.pages().map(|page| (page.first, page.start, page.end)));
        let held = self.limit(self.spells(checkouts));
        let size = |limit: &Limit, size| match evidence(limit, source) >= CONVINCING {
            true => PoolSize::Plateau(size),
            false => PoolSize::Unknown(size),
        };
        // Several processes share the pages, and may be unable to do two things at once. But one user
        // is busy with one page at a time, and that is no limit.
        let are_single =
            pages.most == 1 && processes > 1 && (source.is_open() || processes < source.count());
        let of_pool = if held.most >= open { evidence(&held, source) } else { 0.0 };
        // Where arrivals are only the runner-up, so is the limit that they would prove.
        let arrivals = self.sources.wirings.iter().map(|it| it.source).find(|it| it.is_open());
        let of_threads = arrivals.map_or(0.0, |source| evidence(&pages, source));
        if are_single || of_threads >= CONVINCING && of_pool < CONVINCING {
            let threads = if are_single { self.most_processes() } else { pages.most * processes };
            model.threads = size(&pages, threads);
            model.checkouts_queued = pages.handed_over;
        } else if of_pool >= DOUBTFUL {
            model.pool = size(&held, held.most);
            model.checkouts_queued = held.handed_over;
        } else {
            let framework =
                told.unwrap_or_else(|| pool_default::framework(self.nodes, self.tables));
            (model.pool, model.pool_idle) =
                pool_default::assume(framework, &self.seen(open, held.most));
        }
    }

    /// `open` and `busy` are the most connections that one process had open, and in use.
    fn seen(&self, open: u32, busy: u32) -> Seen {
        let logins =
            || self.nodes.list.iter().zip(&self.sources.pages.of).filter(|it| it.0.is_login());
        let from = self.pages().map(|page| page.start).min().unwrap_or(0);
        let to = self.pages().map(|page| page.end).max().unwrap_or(0);
        let lives = self.nodes.lines.iter().map(|line| line.open.map(|at| at.clamp(from, to)));
        let time_open: f64 =
            lives.map(|[opened, closed]| closed.saturating_sub(opened) as f64).sum();
        let time_busy: f64 = self.pages().map(|page| (page.end - page.start) as f64).sum();
        Seen {
            open,
            busy,
            idle: (time_open - time_busy) / (to - from).max(1) as f64 / self.nodes.processes as f64,
            logins: logins().count(),
            grew: logins().any(|(_, &page)| self.counted[page as usize]),
        }
    }

    /// One pool for the whole application, which each page holds from its first step to its last.
    fn by_page(&self, size: PoolSize, open: u32) -> Pools {
        let mut checkouts = vec![None; self.nodes.list.len()];
        let pages = &self.sources.pages;
        for (at, &page) in pages.of.iter().enumerate().filter(|it| self.counted[*it.1 as usize]) {
            let page = &pages.list[page as usize];
            let (takes, returns) = (page.first as usize == at, page.last as usize == at);
            checkouts[at] = Some(Checkout { pool: 0, takes, returns });
        }
        Pools { list: vec![Pool { size, idle: None, open, login_trips: 0.0 }], checkouts }
    }

    /// A page keeps its connection until it goes on over another, or the pool shows a new checkout.
    fn checkouts(&self) -> Vec<Option<Checkout>> {
        let pages = &self.sources.pages;
        let mut checkouts: Vec<Option<Checkout>> = vec![None; self.nodes.list.len()];
        for (at, node) in self.nodes.list.iter().enumerate() {
            if !self.counted[pages.of[at] as usize] {
                continue;
            }
            let keeps = node.own().filter(|&own| {
                let before = &self.nodes.list[own];
                let goes_on = self.links[at] == Some(Link::After(own as u32));
                let is_lent_anew = node.checks_out && before.is_own | before.concludes;
                pages.of[own] == pages.of[at] && (before.leaves_written || goes_on && !is_lent_anew)
            });
            let held = keeps.and_then(|own| checkouts[own].as_mut()).filter(|held| held.returns);
            let takes = held.map(|held| held.returns = false).is_none();
            checkouts[at] =
                Some(Checkout { pool: self.nodes.line(node).process, takes, returns: true });
        }
        checkouts
    }

    /// Each checkout's first node, and when it began and ended, in order of start.
    fn spells(&self, checkouts: &[Option<Checkout>]) -> impl Iterator<Item = (u32, Nanos, Nanos)> {
        let mut spells = Vec::new();
        let mut current: HashMap<u32, usize> = HashMap::default();
        for ((node, checkout), at) in self.nodes.list.iter().zip(checkouts).zip(0..) {
            match (checkout, current.get(&node.line)) {
                (None, _) => {}
                (Some(Checkout { takes: false, .. }), Some(&spell)) => {
                    let (_, _, end) = &mut spells[spell];
                    *end = node.end;
                }
                _ => {
                    current.insert(node.line, spells.len());
                    spells.push((at, node.start, node.end));
                }
            }
        }
        spells.into_iter()
    }

    fn limit(&self, spells: impl Iterator<Item = (u32, Nanos, Nanos)>) -> Limit {
        let mut by_process = vec![Vec::new(); self.nodes.processes];
        for (first, start, end) in spells {
            let process = self.nodes.line(&self.nodes.list[first as usize]).process;
            let pages = &self.sources.pages;
            let opens = pages.list[pages.of[first as usize] as usize].first == first;
            let end = end.saturating_sub(self.nodes.tick).max(start);
            by_process[process as usize].push(Spell { start, end, opens });
        }
        // A page that was waiting goes on as promptly as nearly any step inside a page does.
        let stride = self.links.len() / 4096 + 1;
        let linked = self.nodes.list.iter().zip(self.links).step_by(stride);
        let pause = |(node, link): (_, &Option<Link>)| {
            Some(self.nodes.pause(self.nodes.list[link.as_ref()?.from()].end, node))
        };
        let prompt = quantile(&mut linked.filter_map(pause).collect::<Vec<_>>(), 0.9);
        limit::find(&by_process, (prompt as Nanos).saturating_add(self.nodes.tick))
    }

    fn pages(&self) -> impl Iterator<Item = &Group> {
        self.sources.pages.list.iter().zip(self.counted).filter(|it| *it.1).map(|it| it.0)
    }

    /// By process, the most connections that it had open at once.
    fn open_connections(&self) -> Vec<u32> {
        let mut lives = vec![Vec::new(); self.nodes.processes];
        for line in &self.nodes.lines {
            lives[line.process as usize].push((line.open[0], line.open[1]));
        }
        lives.into_iter().map(most_at_once).collect()
    }

    /// The most processes that had a connection at once.
    fn most_processes(&self) -> u32 {
        let mut lives = vec![(Nanos::MAX, 0); self.nodes.processes];
        for page in self.pages() {
            let line = self.nodes.line(&self.nodes.list[page.first as usize]);
            let life = &mut lives[line.process as usize];
            *life = (life.0.min(line.open[0]), life.1.max(line.open[1]));
        }
        lives.retain(|life| life.0 < life.1);
        most_at_once(lives).max(1)
    }

    fn login_trips(&self) -> f64 {
        let peers = self.nodes.lines.iter().map(|line| &self.tables.peers[line.peer as usize]);
        peers.map(|peer| peer.login_trips).fold(0.0, f64::max)
    }
}

/// In nats. Each page that is missing counts for one. So does each that came just as a place fell
/// free, and for no more, since stalls make such coincidences too.
fn evidence(limit: &Limit, source: Source) -> f64 {
    let left_to_chance = match source {
        Source::Schedule => 0.0,
        // Those who are being served ask for nothing more.
        Source::Users(users) => (1.0 - f64::from(limit.most) / f64::from(users)).max(0.0),
        _ => 1.0,
    };
    limit.missing * left_to_chance + limit.handed_over as f64
}

/// The chance that an arrival waits, with `servers` that `busy` are in use on average (Erlang C).
pub fn chance_of_waiting(servers: u32, busy: f64) -> f64 {
    if busy >= f64::from(servers) {
        return 1.0;
    }
    let lost = (1..=servers).fold(1.0, |lost, n| busy * lost / (f64::from(n) + busy * lost));
    lost / (1.0 - busy / f64::from(servers) * (1.0 - lost))
}
