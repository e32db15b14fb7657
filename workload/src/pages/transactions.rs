//! A transaction that has written stays with one thread, whatever the timing says.

use super::node::Link;
use super::stretch::Stretch;

/// That thread may use other connections in between, so a step keeps its link if that leads back to
/// its own connection's last step.
pub(super) fn keep_whole(nodes: &Stretch<'_>, links: &mut [Option<Link>]) {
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
