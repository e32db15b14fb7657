//! Pages with mostly the same statements are of one kind: a route, a screen, a type of transaction.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;
use smallvec::SmallVec;
use sqlhop_capture::record::Text;

use super::groups::Groups;
use super::nodes::Nodes;
use crate::table::Column;

/// Two pages of one kind have more than this share of their distinct statements in common. So a
/// page of four statements differs from one that has only three of them.
pub(super) const ALIKE: f64 = 0.75;
/// Pages that are like none of this many kinds go with the nearest.
pub(crate) const MAX_KINDS: usize = 256;
/// The distinct sets of statements that are counted. Later ones are taken to be rare.
const MAX_SETS: usize = 1 << 15;

/// A kind of page.
#[derive(Clone, Debug, Default)]
pub struct Kind {
    pub name: Text,
    pub named_by: NamedBy,
    /// The mean time, in seconds, that a web log shows the application to spend on one of its pages
    /// before the first request and after the last.
    pub own_s: f64,
    /// The distinct statements of its commonest page, in order of first use. They index
    /// [`crate::Tables::statements`].
    pub statements: Vec<u32>,
    /// Its pages that the filters choose, by index: the one of median size, and the largest.
    pub typical: Option<u32>,
    pub largest: Option<u32>,
}

/// Where a kind's name comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NamedBy {
    #[default]
    Statement,
    Tag,
    WebLog,
}

/// The distinct symbols of a page, rising.
type Symbols = Vec<u32>;

/// By kind, the statements of its commonest page.
#[derive(Default)]
struct Founders {
    all: Vec<Symbols>,
    /// By symbol, the kinds that have it.
    having: HashMap<u32, Vec<u16>>,
}

/// `pages` gives the number, the kind and the steps of each that may be an example.
pub(crate) fn choose_examples(
    kinds: &mut [Kind],
    pages: impl Iterator<Item = (u32, u16, u32)> + Clone,
) {
    let mut sizes = vec![BTreeMap::<u32, usize>::new(); kinds.len()];
    for (_, kind, steps) in pages.clone() {
        *sizes[usize::from(kind)].entry(steps).or_default() += 1;
    }
    // By kind and size, how many pages are still to come before the median one.
    let before_median = |sizes: &BTreeMap<u32, usize>| {
        let mut left = sizes.values().sum::<usize>() / 2;
        for (&size, &count) in sizes {
            let Some(rest) = left.checked_sub(count) else { return (size, Some(left)) };
            left = rest;
        }
        (0, None)
    };
    let mut medians: Vec<_> = sizes.iter().map(before_median).collect();
    for kind in kinds.iter_mut() {
        (kind.typical, kind.largest) = (None, None);
    }
    for (page, kind, steps) in pages {
        let at = usize::from(kind);
        if let (size, to_come @ Some(_)) = &mut medians[at]
            && *size == steps
        {
            kinds[at].typical = Some(page);
            *to_come = to_come.and_then(|left| left.checked_sub(1));
        }
        if sizes[at].last_key_value().is_some_and(|(&largest, _)| largest == steps) {
            kinds[at].largest = Some(page);
        }
    }
}

/// The kinds, the commonest first, and by page the kind of each that is `counted`.
pub(crate) fn sort_into_kinds(
    nodes: &Nodes<'_>,
    groups: &Groups,
    counted: &Column<bool>,
) -> (Vec<Kind>, impl Fn(u32) -> Option<u16> + use<>) {
    let (sets, set_of) = distinct_sets(nodes, groups, counted);
    let mut order: Vec<u32> = (0..sets.len().min(MAX_SETS as u32)).collect();
    order.sort_by_cached_key(|&set| {
        let (symbols, pages) = sets.get(set);
        Reverse((pages, symbols.len()))
    });
    let mut founders = Founders::default();
    let mut kind_of_set = nodes.column::<u16>();
    for set in order.into_iter().chain(MAX_SETS as u32..sets.len()) {
        kind_of_set.set(set, founders.kind_of(sets.get(set).0));
    }
    let kind = |founder: Symbols| {
        let statements = founder.iter().map(|&it| nodes.client.symbols[it as usize]).collect();
        Kind { statements, ..Kind::default() }
    };
    let kind_of_page = move |page| set_of.get(page).map(|set| kind_of_set.get(set));
    (founders.all.into_iter().map(kind).collect(), kind_of_page)
}

/// Each distinct set of statements with its number of pages, and by page which set it has.
fn distinct_sets(
    nodes: &Nodes<'_>,
    pages: &Groups,
    counted: &Column<bool>,
) -> (Column<(Symbols, u32)>, Column<Option<u32>>) {
    let (mut sets, mut set_of) = (nodes.column::<(Symbols, u32)>(), nodes.column());
    let mut index: HashMap<Symbols, u32> = HashMap::default();
    let mut open: HashMap<u32, SmallVec<[u32; 8]>> = HashMap::default();
    for ((at, node), (_, page)) in nodes.list.iter().zip(pages.of.iter()) {
        if !counted.get(page) {
            continue;
        }
        let (first, latest) = pages.list.with(page, |page| (page.first, page.latest));
        let mut own =
            if at == first { SmallVec::new() } else { open.remove(&page).unwrap_or_default() };
        if let (true, Err(place)) = (node.is_own, own.binary_search(&node.symbol)) {
            own.insert(place, node.symbol);
        }
        if at != latest {
            open.insert(page, own);
        } else {
            let set = index.get(own.as_slice()).copied().unwrap_or_else(|| {
                index.extend((index.len() < MAX_SETS).then(|| (own.to_vec(), sets.len())));
                sets.push((own.to_vec(), 0));
                sets.len() - 1
            });
            sets.get_mut(set).1 += 1;
            set_of.set(page, Some(set));
        }
    }
    (sets, set_of)
}

impl Founders {
    /// The kind that a page is most like, by Jaccard's index, or else one that it founds.
    fn kind_of(&mut self, own: Symbols) -> u16 {
        let mut shared = vec![0; self.all.len()];
        for &kind in own.iter().filter_map(|symbol| self.having.get(symbol)).flatten() {
            shared[usize::from(kind)] += 1;
        }
        let likeness = |(founder, shared): (&Symbols, usize)| {
            shared as f64 / (own.len() + founder.len() - shared).max(1) as f64
        };
        let likenesses = self.all.iter().zip(shared).map(likeness).enumerate().rev();
        match likenesses.max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((kind, likeness)) if likeness > ALIKE || self.all.len() == MAX_KINDS => {
                kind as u16
            }
            _ => {
                let kind = self.all.len() as u16;
                own.iter().for_each(|&symbol| self.having.entry(symbol).or_default().push(kind));
                self.all.push(own);
                kind
            }
        }
    }
}
