//! `sqlhop report`.

use std::path::PathBuf;
use std::process::ExitCode;

use sqlhop_replay::advice::Framework;
use sqlhop_replay::forecast::Depth;

use crate::output::Output;
use crate::page::Page;
use crate::report::server_side::Sort;
use crate::report::{self, DEFAULT_TOP, Inputs, Limits, Report};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// How many loops and patterns to show; --json has them all
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOP)]
    top: usize,

    /// What to rank the patterns by. Only a capture from a trace has the last three
    #[arg(long, value_name = "BY", default_value = "time", ignore_case = true)]
    sort: Sort,

    /// Also write a self-contained page, with a slider for the RTT
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Overwrite the page if it exists
    #[arg(long)]
    force: bool,

    /// Advise for this framework or driver, whatever the traffic looks like: hibernate, django,
    /// ef-core, dapper and others
    #[arg(long, value_name = "NAME", value_parser = framework)]
    framework: Option<Framework>,

    #[command(flatten)]
    inputs: Inputs,

    #[command(flatten)]
    limits: Limits,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    args.inputs.framework = args.framework;
    crate::wildcards::expand(&mut args.inputs.files);
    let Args { inputs, limits, top, sort, html, force, .. } = &args;
    limits.check(inputs)?;
    let read: Vec<PathBuf> = inputs.paths().collect();
    let page = html.as_ref().map(|path| Output::create(path, *force, &read)).transpose()?;
    let depth = if page.is_some() { Depth::Curve } else { Depth::Diagnosis };
    let mut found = inputs.read(depth, limits.budget)?;
    if !sort.rank(&mut found.forecast.summary.patterns) {
        crate::output::warn(
            "the capture has no such figure, so patterns are ranked by time; a trace has it",
        );
    }
    let report = Report::new(inputs, limits, found);
    if let Some(page) = page {
        page.write(&crate::html::report(&report, *top)?)?;
    }
    if inputs.json {
        text::print_json(&report)?;
    } else {
        text::print(&report::render(&report, *top))?;
    }
    limits.exit(&report.about.thresholds_crossed, report.about.blind_spot.as_deref())
}

fn framework(text: &str) -> Result<Framework, String> {
    let known = || format!("give one of {}", Framework::ALL.map(Framework::id).join(", "));
    Framework::parse(text).ok_or_else(known)
}

/// Prints what `sqlhop report FILE` does with no flags, and ends with what its link cost.
pub fn print_default(files: &[PathBuf]) -> anyhow::Result<()> {
    let (inputs, limits) = (Inputs::of(files), Limits::default());
    let read = inputs.read(Depth::Diagnosis, None)?;
    let cost = report::hop_cost(&read.forecast);
    text::print(&report::render(&Report::new(&inputs, &limits, read), DEFAULT_TOP))?;
    if let Some(cost) = cost {
        let mut page = Page::default();
        page.paragraph("", &cost);
        text::print(&format!("\n{}", page.finish()))?;
    }
    Ok(())
}
