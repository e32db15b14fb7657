//! `sqlhop report`.

use std::path::PathBuf;
use std::process::ExitCode;

use sqlhop_replay::forecast::Depth;

use crate::report::{self, DEFAULT_TOP, Inputs, Limits, Report};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// How many loops and patterns to show; --json has them all
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOP)]
    top: usize,

    #[command(flatten)]
    inputs: Inputs,

    #[command(flatten)]
    limits: Limits,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { inputs, limits, top } = &args;
    limits.check(inputs)?;
    let report = Report::new(inputs, limits, inputs.read(Depth::Diagnosis, limits)?);
    if inputs.json {
        text::print_json(&report)?;
    } else {
        text::print(&report::render(&report, *top))?;
    }
    Ok(Limits::exit(&report.about.thresholds_crossed))
}

/// Prints what `sqlhop report FILE` does with no flags.
pub fn print_default(files: &[PathBuf]) -> anyhow::Result<()> {
    let (inputs, limits) = (Inputs::of(files), Limits::default());
    let report = Report::new(&inputs, &limits, inputs.read(Depth::Diagnosis, &limits)?);
    Ok(text::print(&report::render(&report, DEFAULT_TOP))?)
}
