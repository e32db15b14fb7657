//! The stand-in as its clients meet it.

mod driver;
mod hostile;
mod protocol;

use super::{Options, StandIn};

fn start() -> StandIn {
    StandIn::start(Options::default()).unwrap()
}
