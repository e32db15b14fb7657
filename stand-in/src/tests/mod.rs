//! The stand-in as its clients meet it.

mod driver;
mod hostile;
mod protocol;
#[path = "../../../tests/support/wait.rs"]
mod wait;

use super::{Options, StandIn};

fn start() -> StandIn {
    StandIn::start(Options::default()).unwrap()
}
