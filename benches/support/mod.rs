//! Runs the command, and watches what it takes.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub fn sqlhop() -> Command {
    Command::new(env!("CARGO_BIN_EXE_sqlhop"))
}

/// The time, and on Linux the peak of resident memory in bytes.
pub fn measure(command: &mut Command) -> anyhow::Result<(Duration, Option<u64>)> {
    let started = Instant::now();
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let mut peak = None;
    loop {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let high_water = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kib = high_water.and_then(|kib| kib.trim_end_matches("kB").trim().parse::<u64>().ok());
        peak = peak.max(kib.map(|kib| kib * 1024));
        if let Some(exit) = child.try_wait()? {
            anyhow::ensure!(exit.success(), "{command:?} failed");
            return Ok((started.elapsed(), peak));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
