//! Waits for a user who knows how many threads there are.

use std::collections::VecDeque;

use foldhash::HashMap;
use sqlhop_capture::patterns::IDLE;
use sqlhop_capture::record::Nanos;

use super::Threads;
use super::scene::{Kind, Scene};
use crate::plan::{Cue, HORIZON, Lead, Step, StepId, Wait};

#[derive(Default)]
pub(super) struct Forced {
    origin: Option<Nanos>,
    /// By host, each thread's last step and its end. They take the steps in turn.
    hosts: HashMap<u32, VecDeque<(StepId, Nanos)>>,
}

impl Forced {
    pub fn remembered(&self) -> impl Iterator<Item = StepId> {
        self.hosts.values().flatten().map(|last| last.0)
    }

    /// Replaces the inferred waits. Loops and actions stay as they were inferred.
    pub fn link(&mut self, threads: Threads, scene: &Scene, steps: &mut [Step]) {
        for (step, node) in steps.iter_mut().zip(&scene.nodes) {
            let origin = *self.origin.get_or_insert(node.start);
            let unaided = match node.pause() {
                Some(pause) => Wait::new(Cue::Own, pause),
                None => Wait::new(Cue::Start, node.start.saturating_sub(origin)),
            };
            step.wait = match threads {
                Threads::Count(count) if node.kind != Kind::Close => {
                    step.parallel = count;
                    let ends = self.hosts.entry(node.host).or_default();
                    let is_own = |id| node.own.is_some_and(|own| own.id == id);
                    let full = ends.len() >= count as usize;
                    // Until there are that many threads, each connection keeps its own.
                    let opener = ends.iter().position(|last| is_own(last.0) && !full);
                    let last = opener.or(full.then_some(0)).and_then(|at| ends.remove(at));
                    ends.push_back((step.id, node.end));
                    match last.filter(|last| !is_own(last.0) && step.id - last.0 < HORIZON) {
                        Some((id, end)) => Wait::new(Cue::End(id), node.start.saturating_sub(end)),
                        None => unaided,
                    }
                }
                _ => unaided,
            };
            if step.wait.cue == Cue::Start || step.wait.pause >= IDLE {
                step.lead = Lead::Idle;
            } else if step.lead != Lead::Idle {
                step.lead = Lead::Work;
            }
        }
    }
}
