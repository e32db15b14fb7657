//! An application's steps once it has been fitted: as they were read, each joined with its place.

use sqlhop_capture::record::Nanos;

use super::part::Members;
use super::spool::Spool;
use super::step::{Place, Step};
use crate::executor::{Cue, Lead, Wait};
use crate::patterns::IDLE;

pub(crate) struct Steps {
    pub members: Members,
    /// For those that are work, in order of start.
    pub places: Spool<Place>,
    /// The step of a trace's clock, or 0.
    pub tick: Nanos,
}

impl Steps {
    /// In order of start, some at a time.
    pub fn blocks(&self) -> impl Iterator<Item = Vec<Step>> {
        let mut places = self.places.blocks().flatten();
        self.members.blocks().map(move |mut block| {
            for step in &mut block {
                if step.kind.is_work() {
                    step.place = places.next().unwrap_or_default();
                    step.windowed |= step.place.warmed_by > 0;
                    step.cost.fit_into(step.wait().pause.saturating_add(self.tick));
                } else {
                    step.place.waits.push(Wait::new(Cue::Own, step.rest.min(IDLE), Lead::Idle));
                }
            }
            block
        })
    }
}

/// Has another thread visit the steps of `blocks`, while this one reads the next.
pub(crate) fn visit_piped(
    blocks: impl Iterator<Item = Vec<Step>>,
    mut visit: impl FnMut(&Step) + Send,
) {
    let weight = |block: &Vec<Step>| size_of_val(block.as_slice());
    sqlhop_base::pipe(blocks, weight, |mut blocks| {
        while let Some(block) = blocks.lend() {
            block.iter().for_each(&mut visit);
        }
    });
}
