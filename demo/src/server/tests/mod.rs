//! The stand-in as its clients meet it.

mod driver;

use super::{Options, StandIn};

fn start() -> StandIn {
    StandIn::start(Options::default()).unwrap()
}
