//! A capture as a table of steps, of some tens of bytes each. What steps share is kept beside it.

mod column;
mod cost;
mod few;
mod intake;
mod message;
mod part;
mod peer;
mod spool;
mod statement;
mod step;
mod steps;
mod store;

pub use column::{Cell, Column, Shelved};
pub use cost::{Cost, MAX_MESSAGE};
pub use few::Few;
pub use intake::{Events, MAX_EVENTS};
pub(crate) use intake::{Intake, Numbers, Recording};
pub use message::{MARS_WINDOW, Message, mars_rounds};
pub(crate) use part::{Members, Part};
pub use peer::Peer;
pub use spool::Spool;
use sqlhop_capture::record::LinkSettings;
pub use statement::Statement;
pub use step::{Checkout, Cut, Fate, Page, Place, Request, Rewrite, Step, StepKind};
pub(crate) use steps::{Steps, visit_piped};
pub use store::Store;

/// What the numbers in a [`Step`] stand for.
#[derive(Default)]
pub struct Tables {
    pub peers: Vec<Peer>,
    pub statements: Vec<Statement>,
    /// The links that steps were recorded under. The first is none.
    pub links: Vec<LinkSettings>,
}

impl Tables {
    pub fn peer(&self, step: &Step) -> &Peer {
        &self.peers[step.peer as usize]
    }

    pub fn statement(&self, step: &Step) -> &Statement {
        &self.statements[step.statement as usize]
    }

    pub fn link(&self, step: &Step) -> &LinkSettings {
        &self.links[step.link as usize]
    }
}
