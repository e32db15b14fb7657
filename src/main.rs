//! The `sqlhop` command: arguments in; text, JSON and HTML out.

mod allocator;
mod args;
mod cmd;
mod comparison;
mod exit;
mod html;
mod input;
mod interrupt;
mod output;
mod page;
mod progress;
mod report;
mod spreadsheet;
mod text;
mod wildcards;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

fn main() -> ExitCode {
    allocator::tune();
    let cli = match cmd::Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return exit::from_clap(&error, &cmd::Cli::command()),
    };
    let level = std::env::var("SQLHOP_LOG").ok().and_then(|v| v.parse().ok());
    tracing_subscriber::fmt()
        .with_max_level(LevelFilter::TRACE)
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .finish()
        .with(own_logs(level.unwrap_or(LevelFilter::INFO)))
        .init();
    cli.run().unwrap_or_else(|error| exit::from_error(&error))
}

/// Other crates' logs stay off at every level: a driver's trace holds its login packet.
fn own_logs(level: LevelFilter) -> Targets {
    Targets::new().with_target("sqlhop", level)
}
