//! Gives every step its likeliest predecessor, each used once.
//!
//! It is Bertsekas's auction algorithm. A step bids for its best predecessor as much as that is
//! better than its next best, and whoever is outbid bids again. Only steps that overlap compete, so
//! the work grows with the steps, and there is no window whose edge could show.

use super::habits::Habits;
use super::traffic::Traffic;

/// The ends that a step bids for whether or not they are taken.
const NEAREST: usize = 3;
/// Each bid raises a price by at least this many nats, and each link is within that of the best.
const RAISE: f32 = 0.25;

/// Says whether any link has changed.
pub(super) fn link(traffic: &mut Traffic, habits: &Habits) -> bool {
    let slots = 2 * traffic.turns.len();
    let followed = traffic.followed();
    let mut links: Vec<Option<super::Link>> = vec![None; traffic.turns.len()];
    let mut prices = vec![0f32; slots];
    let mut holders: Vec<Option<u32>> = vec![None; slots];
    let mut taken = vec![false; slots];
    for first in 0..traffic.turns.len() {
        let mut bidder = Some(first);
        while let Some(at) = bidder.take() {
            // Opening a page is always there, and is worth 0.
            let mut best = (0.0, None);
            let mut second = 0f32;
            let scales = habits.scales(traffic, at);
            traffic.candidates(at, NEAREST, &taken, |link| {
                let slot = traffic.slot(link);
                let is_inside = links[link.from()].is_some();
                let odds = scales.odds(link, followed.get(slot).copied(), is_inside);
                let worth = if odds > 1.0 { (odds as f32).ln() - prices[slot] } else { 0.0 };
                second = second.max(worth.min(best.0));
                if worth > best.0 {
                    best = (worth, Some(link));
                }
            });
            links[at] = best.1;
            if let (worth, Some(link)) = best {
                let slot = traffic.slot(link);
                prices[slot] += worth - second + RAISE;
                taken[slot] = true;
                bidder = holders[slot].replace(at as u32).map(|outbid| outbid as usize);
            }
        }
    }
    let changed = links != traffic.links;
    traffic.links = links;
    changed
}
