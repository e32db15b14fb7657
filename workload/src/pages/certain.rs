//! What a driver's own requests prove of the links, whatever their timing says.

use super::node::Link;
use super::stretch::Stretch;

/// A pool's ping leads to the statement that took the connection. One that leads to nothing is a
/// health check, which met the step before it by chance.
pub(super) fn part_health_checks(nodes: &Stretch<'_>, links: &mut [Option<Link>]) {
    let mut is_followed = vec![false; links.len()];
    for link in links.iter().flatten() {
        is_followed[link.from()] = true;
    }
    for ((node, link), is_followed) in nodes.list.iter().zip(links).zip(is_followed) {
        let is_idle_ping = node.checks_out && !node.is_own && !is_followed;
        link.take_if(|link| is_idle_ping && node.own() != Some(link.from()));
    }
}

/// A transaction that has written stays with one thread. That thread may use other connections in
/// between, so a step keeps its link if that leads back to its own connection's last step.
pub(super) fn keep_transactions_whole(nodes: &Stretch<'_>, links: &mut [Option<Link>]) {
    let mut followers: Vec<Option<u32>> = vec![None; links.len()];
    for (at, link) in links.iter().enumerate() {
        if let Some(Link::After(before)) = link {
            followers[*before as usize] = Some(at as u32);
        }
    }
    for (at, node) in nodes.list.iter().enumerate() {
        let Some(own) = node.own().filter(|_| node.is_bound) else { continue };
        let ancestors = std::iter::successors(links[at], |link| links[link.from()]);
        // The way back to a node that was carried leads out of the stretch.
        let leads_back = |other| other == own || own < nodes.carried && other < nodes.middle.start;
        if ancestors.map(Link::from).take_while(|&other| other >= own).any(leads_back) {
            continue;
        }
        // The step that took its predecessor gets its own in exchange, where time allows.
        let was = links[at].replace(Link::After(own as u32));
        let other = followers[own].replace(at as u32).map(|other| other as usize);
        let fits = |link: &Link| {
            let before = link.from();
            other.is_some_and(|other| {
                before < other && nodes.list[before].end <= nodes.list[other].start
            })
        };
        if let Some(Link::After(before)) = was {
            followers[before as usize] =
                other.filter(|_| was.as_ref().is_some_and(fits)).map(|it| it as u32);
        }
        if let Some(other) = other {
            links[other] = was.filter(fits);
        }
    }
}
