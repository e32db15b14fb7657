//! Ctrl-C, for commands that have tables to remove.

use std::io::{self, Write};

use sqlhop_net::platform::Signals;
use sqlhop_probe::driver::Stop;

/// The first signal stops the work, which then cleans up. The second ends the process.
pub fn stop_on_signal() -> io::Result<Stop> {
    let stop = Stop::default();
    let trigger = stop.clone();
    Signals::on_each(move |_| {
        if trigger.is_cancelled() {
            let _ = writeln!(
                io::stderr(),
                "error: ended at once; look for tables named sqlhop_* and drop them"
            );
            std::process::exit(1);
        }
        trigger.cancel();
    })?;
    Ok(stop)
}
