//! What each kind of page is called. A route, from a tag or from a web log, knows better than the
//! statements which pages belong together, so it also sorts them again.

use foldhash::{HashMap, HashSet};
use sqlhop_capture::record::Text;

use crate::application::Application;
use crate::pages::{Kind, MAX_KINDS, NamedBy, choose_examples, originals};
use crate::table::{Column, Store, Tables};

/// A statement that names no table stands for its kind with this many characters.
const GIST: usize = 40;
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

/// What a page is known to have served.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub name: Text,
    /// What the application took besides, in seconds.
    pub own_s: f64,
}

/// What makes pages one kind after they are sorted again.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Route(Text),
    Unchanged(u16),
}

impl Application {
    /// Names each kind by its tags' route, or else by the statement that tells it from the others.
    pub(crate) fn name_kinds(&mut self, tables: &Tables, scratch: &Store) {
        let counts = self.join_variants(tables);
        self.name_by_statements(&counts, tables);
        let tagged: Vec<Option<Text>> =
            tables.statements.iter().map(|statement| route_in(&statement.call.tag)).collect();
        if tagged.iter().all(Option::is_none) {
            return;
        }
        // By page, its first statement that has a route.
        let mut telling = Column::<Option<u32>>::new(scratch);
        for step in self.steps.blocks().flatten().filter(|step| step.kind.is_work()) {
            if tagged[step.statement as usize].is_some() {
                telling.get_mut(step.place.page).get_or_insert(step.statement);
            }
        }
        let routes = (0..self.pages.len()).map(|page| {
            Some(Route { name: tagged[telling.get(page)? as usize].clone()?, own_s: 0.0 })
        });
        self.sort_by_route(routes, NamedBy::Tag, 1.0, scratch);
    }

    /// A variant's own kind is left with no pages. Returns how many each kind then has.
    fn join_variants(&mut self, tables: &Tables) -> Vec<usize> {
        let counts = self.pages_of_kinds();
        let originals = originals(&self.kinds, &counts, tables);
        if originals.iter().enumerate().all(|(kind, &original)| kind == original) {
            return counts;
        }
        let mut pages = self.pages.open();
        for page in 0..pages.len() {
            let kind = &mut pages.get_mut(page).kind;
            *kind = kind.map(|kind| originals[usize::from(kind)] as u16);
        }
        self.pages = pages.shelve();
        self.pages_of_kinds()
    }

    fn pages_of_kinds(&self) -> Vec<usize> {
        let mut counts = vec![0; self.kinds.len()];
        for kind in self.pages.open().iter().filter_map(|(_, page)| page.kind) {
            counts[usize::from(kind)] += 1;
        }
        counts
    }

    /// A kind's most telling statement is the one that the fewest pages have. The commonest kinds
    /// choose first, and no two get one name.
    fn name_by_statements(&mut self, counts: &[usize], tables: &Tables) {
        let mut pages_with = HashMap::<u32, usize>::default();
        for (kind, count) in self.kinds.iter().zip(counts) {
            for &statement in &kind.statements {
                *pages_with.entry(statement).or_default() += count;
            }
        }
        let pattern = |statement: u32| tables.statements[statement as usize].call.pattern.as_str();
        let mut order: Vec<usize> = (0..counts.len()).collect();
        order.sort_by_key(|&kind| std::cmp::Reverse(counts[kind]));
        let mut taken = HashSet::<String>::default();
        for kind in order {
            let mut statements = self.kinds[kind].statements.clone();
            let reads = |statement: u32| !tables.statements[statement as usize].writes;
            statements.sort_by_key(|&statement| (pages_with[&statement], reads(statement)));
            let mut labels = statements.iter().filter_map(|&it| sqlhop_sql::label(pattern(it)));
            let name = labels.clone().find(|label| !taken.contains(label)).unwrap_or_else(|| {
                let first = labels
                    .next()
                    .unwrap_or_else(|| unlabelled(statements.first().map(|&it| pattern(it))));
                let numbered = (2..).map(|number| format!("{first} ({number})"));
                let mut names = [first.clone()].into_iter().chain(numbered);
                names.find(|name| !taken.contains(name)).unwrap_or_default()
            });
            self.kinds[kind].name = name.as_str().into();
            taken.insert(name);
        }
    }

    /// Makes a kind of each route. `routes` has one for each page, where it is known; `coverage` is
    /// the share of a route's pages for which it should be.
    pub(crate) fn sort_by_route(
        &mut self,
        routes: impl Iterator<Item = Option<Route>> + Clone,
        by: NamedBy,
        coverage: f64,
        scratch: &Store,
    ) {
        let kept = commonest(routes.clone().flatten().map(|route| route.name), MAX_KINDS);
        if kept.is_empty() {
            return;
        }
        let heirs = self.heirs(routes.clone(), coverage);
        let mut numbers = HashMap::<Key, u16>::default();
        let mut kinds: Vec<Kind> = Vec::new();
        // By kind, the pages that have a route, and the sum of their own times.
        let mut own_times: Vec<(f64, f64)> = Vec::new();
        let mut pages = self.pages.open();
        for (route, page) in routes.zip(0..) {
            let Some(old) = pages.get(page).kind else { continue };
            let name = route.as_ref().map(|route| &route.name).or(heirs[usize::from(old)].as_ref());
            let name = name.filter(|name| kept.contains(name));
            let key = name.cloned().map_or(Key::Unchanged(old), Key::Route);
            let number = *numbers.entry(key).or_insert_with(|| {
                let like = self.kinds[usize::from(old)].clone();
                kinds.push(match name {
                    Some(name) => Kind { name: name.clone(), named_by: by, ..like },
                    None => like,
                });
                own_times.push((0.0, 0.0));
                kinds.len() as u16 - 1
            });
            pages.get_mut(page).kind = Some(number);
            if let Some(route) = route {
                let (count, sum) = &mut own_times[usize::from(number)];
                (*count, *sum) = (*count + 1.0, *sum + route.own_s);
            }
        }
        for (kind, (count, sum)) in kinds.iter_mut().zip(own_times) {
            kind.own_s = sum / count.max(1.0);
        }
        self.kinds = kinds;
        self.pages = pages.shelve();
        self.choose_examples(scratch);
    }

    /// By kind, the route that its pages with none are taken to have served: that of most of the
    /// others, if the kind has at least half as many with a route as it should.
    fn heirs(
        &self,
        routes: impl Iterator<Item = Option<Route>>,
        coverage: f64,
    ) -> Vec<Option<Text>> {
        let mut seen = vec![HashMap::<Text, usize>::default(); self.kinds.len()];
        for ((_, page), route) in self.pages.open().iter().zip(routes) {
            if let (Some(kind), Some(route)) = (page.kind, route) {
                *seen[usize::from(kind)].entry(route.name).or_default() += 1;
            }
        }
        let heir = |(seen, pages): (HashMap<Text, usize>, usize)| {
            let known: usize = seen.values().sum();
            let (name, _) = seen.into_iter().find(|&(_, count)| 2 * count > known)?;
            (2.0 * known as f64 >= coverage * pages as f64).then_some(name)
        };
        seen.into_iter().zip(self.pages_of_kinds()).map(heir).collect()
    }

    fn choose_examples(&mut self, scratch: &Store) {
        let mut sizes = Column::<u32>::new(scratch);
        let steps = self.steps.blocks().flatten();
        for step in steps.filter(|step| step.kind.is_work() && step.selected) {
            *sizes.get_mut(step.place.page) += 1;
        }
        let pages = self.pages.open();
        let chosen = sizes.iter().filter(|&(_, size)| size > 0);
        let chosen = chosen.filter_map(|(at, size)| Some((at, pages.get(at).kind?, size)));
        choose_examples(&mut self.kinds, chosen);
    }
}

fn unlabelled(pattern: Option<&str>) -> String {
    match pattern.filter(|pattern| !pattern.is_empty()) {
        Some(pattern) => sqlhop_sql::gist(pattern, GIST).chars().take(GIST).collect(),
        None => "(no statement seen)".into(),
    }
}

fn commonest(names: impl Iterator<Item = Text>, most: usize) -> HashSet<Text> {
    let mut counts = HashMap::<Text, usize>::default();
    for name in names {
        *counts.entry(name).or_default() += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.as_str().cmp(&b.0)));
    counts.into_iter().take(most).map(|(name, _)| name).collect()
}

/// sqlcommenter's `route`, or its `controller` and `action`, or a comment such as `GET /orders`.
/// Any other tag names a place in the code, which many pages may pass through.
fn route_in(tag: &str) -> Option<Text> {
    let value = |key: &str| {
        let mut pairs = tag.split(", ").filter_map(|pair| pair.split_once('='));
        pairs.find(|pair| pair.0 == key && !pair.1.is_empty()).map(|pair| pair.1)
    };
    if let Some(route) = value("route") {
        return Some(route.into());
    }
    if let Some(controller) = value("controller") {
        let action = value("action").map(|action| format!("#{action}")).unwrap_or_default();
        return Some(format!("{controller}{action}").into());
    }
    match tag.split(' ').collect::<Vec<_>>()[..] {
        [method, path, ..] if METHODS.contains(&method) && path.starts_with('/') => {
            Some(format!("{method} {path}").into())
        }
        [path, ..] if path.starts_with('/') => Some(path.into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tag_that_names_a_route_names_a_page() {
        for (tag, route) in [
            ("controller=index, framework=django, route=polls/", Some("polls/")),
            ("action=show, controller=orders", Some("orders#show")),
            ("GET /orders/{id} File: Site.cs:40", Some("GET /orders/{id}")),
            ("load com.shop.Order", None),
            ("", None),
        ] {
            assert_eq!(route_in(tag), route.map(Text::from), "{tag}");
        }
    }
}
