//! Gathers what was found out about each node, for its step to carry.

use crate::executor::Cue;
use crate::pages::{Groups, Node, Nodes};
use crate::repeats::Repeats;
use crate::table::{Checkout, Column, Place};
use crate::waits::Waits;

pub(crate) struct Places<'a> {
    pub nodes: &'a Nodes<'a>,
    pub pages: &'a Groups,
    pub waits: Waits<'a>,
    pub repeats: &'a Repeats,
    pub checkouts: &'a Column<Option<Checkout>>,
}

impl Places<'_> {
    pub fn of(&self, at: u32, node: &Node) -> Place {
        let Self { nodes, pages, repeats, .. } = *self;
        let page = pages.of.get(at);
        let (first, latest) = pages.list.with(page, |page| (page.first, page.latest));
        let waits = self.waits.of(at);
        let next = nodes.next(at).filter(|_| node.reading() > 0);
        let pause_after = next.map_or(0, |next| nodes.get(next).start.saturating_sub(node.end));
        Place {
            moved: matches!(waits[0].cue, Cue::End(other) if node.own != Some(other as u32) && nodes.get(other as u32).line != node.line),
            waits,
            page,
            opens: first == at,
            closes: latest == at,
            leads_on: self.waits.leads_on(at),
            thread: repeats.threads.get(at),
            parallel: repeats.runners[node.symbol as usize].len() as u32,
            reading: if pause_after <= node.reading() { pause_after } else { 0 },
            checkout: self.checkouts.get(at),
            looped: repeats.looped.get(at),
            warmed_by: nodes.client.line(node).warmed_by(),
        }
    }
}
