//! The pools and threads that an application's pages queue for, and the steps that hold them.

use sqlhop_capture::record::Nanos;

use crate::chance::{CONVINCING, DOUBTFUL};
use crate::framework::Framework;
use crate::limit::{self, Limit, Spell};
use crate::model::{Model, PoolSize, Source};
use crate::options::Hint;
use crate::overlap::most_at_once;
use crate::pages::{Group, Link, Node, Nodes};
use crate::pool_default::{self, Seen};
use crate::reading::Reading;
use crate::sources::Sources;
use crate::table::{Checkout, Column, Tables};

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
pub(crate) struct Pools {
    pub list: Vec<Pool>,
    /// By node. It is empty if nothing limits the application.
    pub checkouts: Column<Option<Checkout>>,
}

/// What an application's pages held in the recording.
struct Holdings {
    /// By node.
    checkouts: Column<Option<Checkout>>,
    /// What those show of a limit.
    held: Limit,
    /// The pages that count as the application's work, and whether one of them had to log in.
    pages: Column<Spell>,
    grew: bool,
}

/// What is known of an application before its pools are.
pub(crate) struct Evidence<'a> {
    pub nodes: &'a Nodes<'a>,
    pub sources: &'a Sources,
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
        let processes = self.nodes.client.processes as u32;
        let threads = match hint {
            Hint::Arrivals(threads) => threads,
            Hint::Threads(count) if source.is_open() => {
                Some(count.saturating_mul(self.nodes.client.hosts()))
            }
            _ => None,
        };
        if threads.is_none() && given.is_none() && !source.serves_pages() {
            return Pools { list: Vec::new(), checkouts: self.nodes.column() };
        }
        let holdings = self.holdings();
        match threads {
            Some(threads) => model.threads = PoolSize::Given(threads),
            None if source.serves_pages() => self.infer(&holdings, most_open, told, model),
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
                    model.checkouts_queued = holdings.held.handed_over;
                }
            }
            _ => {}
        }
        if model.threads != PoolSize::None {
            return self.by_page(model.threads, processes * most_open);
        }
        let login_trips = self.login_trips();
        let pool = |open| Pool { size: model.pool, idle: model.pool_idle, open, login_trips };
        Pools { list: open.into_iter().map(pool).collect(), checkouts: holdings.checkouts }
    }

    /// Finds what limits a site: its threads or its pools. `open` is the most connections that one
    /// process had. A limit that is not proven is left to the high end of the range.
    fn infer(&self, holdings: &Holdings, open: u32, told: Option<Framework>, model: &mut Model) {
        let source = self.sources.wirings[0].source;
        let processes = self.nodes.client.processes as u32;
        let (held, pages) = (&holdings.held, self.limit(&holdings.pages));
        let size = |limit: &Limit, size| match self.proof(limit, source) >= CONVINCING {
            true => PoolSize::Plateau(size),
            false => PoolSize::Unknown(size),
        };
        // Several processes share the pages, and may be unable to do two things at once. But one user
        // is busy with one page at a time, and that is no limit.
        let are_single =
            pages.most == 1 && processes > 1 && (source.is_open() || processes < source.count());
        let of_pool = if held.most >= open { self.proof(held, source) } else { 0.0 };
        // Where arrivals are only the runner-up, so is the limit that they would prove.
        let arrivals = self.sources.wirings.iter().map(|it| it.source).find(|it| it.is_open());
        let of_threads = arrivals.map_or(0.0, |source| self.proof(&pages, source));
        if are_single || of_threads >= CONVINCING && of_pool < CONVINCING {
            let threads = if are_single { self.most_processes() } else { pages.most * processes };
            model.threads = size(&pages, threads);
            model.checkouts_queued = pages.handed_over;
        } else if of_pool >= DOUBTFUL {
            model.pool = size(held, held.most);
            model.checkouts_queued = held.handed_over;
        } else {
            let framework =
                told.unwrap_or_else(|| pool_default::framework(self.nodes.client, self.tables));
            (model.pool, model.pool_idle) =
                pool_default::assume(framework, &self.seen(holdings, open));
        }
    }

    fn limit(&self, spells: &Column<Spell>) -> Limit {
        limit::find(self.nodes, spells, self.sources.due_within)
    }

    /// In nats. Each page that is missing counts for one. So does each that came just as a place fell
    /// free, and for no more, since stalls make such coincidences too.
    fn proof(&self, limit: &Limit, source: Source) -> f64 {
        let left_to_chance = match source {
            // Its pages may always come just as others end.
            Source::Schedule => return limit.overdue as f64,
            // Those who are being served ask for nothing more, and those who think for a steady
            // time keep their distance.
            Source::Users(users) => {
                (1.0 - f64::from(limit.most) / f64::from(users)).max(0.0) * self.sources.randomness
            }
            _ => 1.0,
        };
        limit.missing * left_to_chance + limit.handed_over as f64
    }

    /// `open` is the most connections that one process had.
    fn seen(&self, Holdings { pages, held, grew, .. }: &Holdings, open: u32) -> Seen {
        let (from, mut to, mut time_busy) = (pages.get(0).start, 0, 0.0);
        for (_, page) in pages.iter() {
            to = to.max(page.end);
            time_busy += (page.end - page.start) as f64;
        }
        let lives =
            self.nodes.client.lines.iter().map(|line| line.open.map(|at| at.clamp(from, to)));
        let time_open: f64 =
            lives.map(|[opened, closed]| closed.saturating_sub(opened) as f64).sum();
        Seen {
            open,
            busy: held.most,
            idle: (time_open - time_busy)
                / (to - from).max(1) as f64
                / self.nodes.client.processes as f64,
            logins: self.nodes.client.lines.iter().filter(|line| line.logged_in).count(),
            grew: *grew,
        }
    }

    /// One pool for the whole application, which each page holds from its first step to its last.
    fn by_page(&self, size: PoolSize, open: u32) -> Pools {
        let mut checkouts = self.nodes.column();
        for (at, page) in self.counted_nodes() {
            let page = self.sources.pages.list.get(page);
            let (takes, returns) = (page.first == at, page.last == at);
            checkouts.set(at, Some(Checkout { pool: 0, takes, returns }));
        }
        Pools { list: vec![Pool { size, idle: None, open, login_trips: 0.0 }], checkouts }
    }

    /// A page keeps its connection until it goes on over another, or the pool shows a new checkout.
    fn holdings(&self) -> Holdings {
        let nodes = self.nodes;
        let mut checkouts = nodes.column::<Option<Checkout>>();
        let (mut spells, mut pages, mut grew) = (nodes.column::<Spell>(), nodes.column(), false);
        // By connection, its latest spell.
        let mut latest = nodes.column::<u32>();
        for (at, page) in self.counted_nodes() {
            let node = nodes.get(at);
            let keeps = |&own: &u32| {
                let is_lent_anew =
                    |before: Node| node.checks_out && before.is_own | before.concludes;
                let goes_on =
                    || nodes.link(at) == Some(Link::After(own)) && !is_lent_anew(nodes.get(own));
                self.sources.pages.of.get(own) == page && (node.is_bound || goes_on())
            };
            let held = node.own.filter(keeps).and_then(|own| checkouts.get_mut(own).as_mut());
            let takes = !held.is_some_and(|held| std::mem::take(&mut held.returns));
            let pool = nodes.client.line(&node).process;
            checkouts.set(at, Some(Checkout { pool, takes, returns: true }));
            let (first, end) = self.sources.pages.list.with(page, |page| (page.first, page.end));
            let spell =
                Spell { process: pool, start: node.start, end: node.end, opens: first == at };
            if takes {
                latest.set(node.line, spells.len());
                spells.push(spell);
            } else {
                spells.get_mut(latest.get(node.line)).end = node.end;
            }
            if spell.opens {
                pages.push(Spell { end, ..spell });
            }
            grew |= node.is_login();
        }
        Holdings { checkouts, held: self.limit(&spells), pages, grew }
    }

    /// Those that count as the application's work.
    fn pages(&self) -> impl Iterator<Item = Group> + Clone {
        let Sources { pages, counted, .. } = self.sources;
        pages.list.iter().filter(|&(page, _)| counted.get(page)).map(|(_, page)| page)
    }

    /// Their nodes, each with its page.
    fn counted_nodes(&self) -> impl Iterator<Item = (u32, u32)> {
        self.sources.pages.of.iter().filter(|&(_, page)| self.sources.counted.get(page))
    }

    /// By process, the most connections that it had open at once.
    fn open_connections(&self) -> Vec<u32> {
        let mut lives = vec![Vec::new(); self.nodes.client.processes];
        for line in &self.nodes.client.lines {
            lives[line.process as usize].push((line.open[0], line.open[1]));
        }
        lives.into_iter().map(most_at_once).collect()
    }

    /// The most processes that had a connection at once.
    fn most_processes(&self) -> u32 {
        let mut lives = vec![(Nanos::MAX, 0); self.nodes.client.processes];
        for page in self.pages() {
            let line = self.nodes.line(page.first);
            let life = &mut lives[line.process as usize];
            *life = (life.0.min(line.open[0]), life.1.max(line.open[1]));
        }
        lives.retain(|life| life.0 < life.1);
        lives.sort_unstable();
        most_at_once(lives).max(1)
    }

    fn login_trips(&self) -> f64 {
        let peers =
            self.nodes.client.lines.iter().map(|line| &self.tables.peers[line.peer as usize]);
        peers.map(|peer| peer.login_trips).fold(0.0, f64::max)
    }
}

/// The chance that an arrival waits, with `servers` that `busy` are in use on average (Erlang C).
pub fn chance_of_waiting(servers: u32, busy: f64) -> f64 {
    if busy >= f64::from(servers) {
        return 1.0;
    }
    let lost = (1..=servers).fold(1.0, |lost, n| busy * lost / (f64::from(n) + busy * lost));
    lost / (1.0 - busy / f64::from(servers) * (1.0 - lost))
}
