//! Exit statuses, and the one line that goes with a failure.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::ErrorKind;

use crate::text;

const USAGE: u8 = 2;
const CROSSED: u8 = 3;

/// A threshold was crossed, or a replay diverged.
pub fn crossed() -> ExitCode {
    ExitCode::from(CROSSED)
}

/// A gate fails on what it saw, and never passes on what it did not see.
pub fn of_gate(is_crossed: bool, blind_spot: Option<&str>) -> anyhow::Result<ExitCode> {
    match blind_spot {
        _ if is_crossed => Ok(crossed()),
        Some(why) => anyhow::bail!("the limits cannot be judged: {why}; record the workload again"),
        None => Ok(ExitCode::SUCCESS),
    }
}

/// An error in how the command was called, which exits with 2 and not 1.
pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

#[derive(Debug)]
struct Usage(String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

pub fn from_error(error: &anyhow::Error) -> ExitCode {
    // `sqlhop export x.hop --format csv | head` has not failed.
    let bare = error.chain().next().and_then(|e| e.downcast_ref::<io::Error>());
    if bare.is_some_and(sqlhop_net::platform::is_closed_pipe) {
        return ExitCode::SUCCESS;
    }
    complain(&format!("{error:#}"));
    if error.is::<Usage>() { ExitCode::from(USAGE) } else { ExitCode::FAILURE }
}

/// Help goes out as clap writes it; its errors are folded into one line.
pub fn from_clap(error: &clap::Error, cli: &clap::Command) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        let _ = error.print();
        return ExitCode::from(if error.use_stderr() { USAGE } else { 0 });
    }
    let rendered = error.render().to_string();
    let parts: Vec<String> = rendered
        .split("\n\n")
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "))
        .filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more information"))
        .map(|part| part.trim_start_matches("error: ").trim_start_matches("tip: ").to_owned())
        .collect();
    let command = std::env::args_os().nth(1).and_then(|name| cli.find_subcommand(name));
    let command = command.map(|command| format!(" {}", command.get_name()));
    complain(&format!("{}; see `sqlhop{} --help`", parts.join("; "), command.unwrap_or_default()));
    ExitCode::from(USAGE)
}

fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "error: {}", text::clean(message));
}
