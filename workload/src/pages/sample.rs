//! What an application's habits are learnt from: all of it, or some pieces that are spread evenly.

use sqlhop_capture::record::Nanos;

use super::client::Client;
use super::node::Node;
use super::stretch::{LENGTH, Stretch};
use super::traffic::Traffic;
use crate::chance::{CONVINCING, excess};
use crate::overlap::Overlap;
use crate::table::Column;

/// An application that is longer than one stretch is learnt from as many nodes, in so many pieces.
const PIECES: u32 = 8;

pub(super) struct Sample {
    pub stretches: Vec<Traffic>,
    pub is_whole: bool,
    /// How long it would last at the rate that its steps meet with, on average. That is not its
    /// overall rate, since most of them come when it is busy.
    pub span: f64,
    /// How many times that rate they meet with, once [`Self::find_clumps`] has looked.
    pub clumping: f64,
    pub blur: Nanos,
}

impl Sample {
    pub fn of(client: &Client, nodes: &Column<Node>) -> Self {
        let is_whole = nodes.len() <= LENGTH;
        let pieces = if is_whole { 1 } else { PIECES };
        let length = nodes.len().min(LENGTH) / pieces;
        let (mut stretches, mut rate) = (Vec::new(), 0.0);
        for start in (0..pieces).map(|piece| nodes.len() / pieces * piece) {
            let piece = Stretch::of(client, nodes, start..start + length);
            rate += piece.rate() / f64::from(pieces);
            stretches.extend(Traffic::by_process(&piece));
        }
        let span = f64::from((length * pieces).max(1)) / rate;
        Self { stretches, is_whole, span, clumping: 1.0, blur: client.blur() }
    }

    pub fn len(&self) -> usize {
        self.stretches.iter().map(|traffic| traffic.turns.len()).sum()
    }

    /// Pages come in clumps where users think for just as long, and then many start just after
    /// another's end. That shows in as many starting just before it, while the other is under way.
    /// Only a fan's branches and a pool's logins do that by design.
    pub fn find_clumps(&mut self) {
        let (mut met, mut expected) = (0.0, 0.0);
        for traffic in &self.stretches {
            let mut overlap = Overlap::default();
            for turn in traffic.turns.iter().filter(|turn| !turn.is_branch && !turn.is_login()) {
                let end = turn.end.saturating_sub(traffic.tick).max(turn.start);
                met += f64::from(overlap.add(turn.start, end) - 1);
                expected += (end - turn.start) as f64 * traffic.rate * traffic.share;
            }
        }
        if excess(met, expected) >= CONVINCING {
            self.clumping = met / expected;
        }
    }

    /// Steps meet only within a process, so the more processes share them, the less often.
    pub fn crowding(&self) -> f64 {
        let steps = self.len() as f64;
        self.stretches.iter().map(|it| it.share * it.turns.len() as f64 / steps).sum()
    }
}
