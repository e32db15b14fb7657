//! `sqlhop compare`.

mod json;
mod terminal;
pub mod view;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use sqlhop_capture::compare::{Comparison, Run};

use self::view::View;
use crate::output::{self, Output};
use crate::{exit, html, input, text};

const DEFAULT_TOP: usize = 10;
/// A page has room for more patterns than a terminal.
const LEAST_ON_PAGE: usize = 50;

#[derive(clap::Args)]
pub struct Args {
    /// The capture from before the change
    before: PathBuf,
    /// The capture from after it
    after: PathBuf,
    /// How many patterns to show; --json has them all
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOP)]
    top: usize,
    /// Exit with 3 if the total time or the time waiting grew by more than this: 1.2x or 20%
    #[arg(long, value_name = "FACTOR", value_parser = crate::report::parse_slowdown)]
    max_slowdown: Option<f64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also write a self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Overwrite the page if it exists
    #[arg(long)]
    force: bool,
}

/// A comparison, with what the user needs to know of its two files.
pub struct Compared {
    pub comparison: Comparison,
    names: [String; 2],
    /// What could not be read of each.
    losses: Vec<String>,
}

impl Compared {
    pub fn read(before: &Path, after: &Path) -> anyhow::Result<Self> {
        let names = [before, after].map(|path| path.display().to_string());
        // Both are opened first, so that a wrong name fails before a long read.
        let readers = [input::open(&[before.to_owned()])?, input::open(&[after.to_owned()])?];
        let mut losses = Vec::new();
        let [before, after] = readers.map(|reader| {
            let mut reader = reader.without_requests();
            let run: Run = reader.by_ref().collect();
            losses.extend(reader.losses().iter().map(ToString::to_string));
            run
        });
        for (run, name) in [&before, &after].into_iter().zip(&names) {
            let is_empty = run.summary.totals.wait == 0 && run.summary.totals.requests == 0;
            anyhow::ensure!(!is_empty, "{name} holds no traffic to compare; record the job again");
        }
        Ok(Self { comparison: Comparison::new(before, after), names, losses })
    }

    /// As the command prints it by default.
    pub fn text(&self) -> String {
        terminal::render(&View::new(self, DEFAULT_TOP))
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let inputs = [args.before.clone(), args.after.clone()];
    let page = args.html.map(|path| Output::create(&path, args.force, &inputs)).transpose()?;
    let compared = Compared::read(&args.before, &args.after)?;
    if let Some(page) = page {
        page.write(&html::comparison(&View::new(&compared, args.top.max(LEAST_ON_PAGE)))?)?;
    }
    let view = View::new(&compared, args.top);
    let crossed = args.max_slowdown.and_then(|limit| crossing(&compared.comparison, limit));
    if args.json {
        view.warnings.iter().for_each(|warning| output::warn(warning));
        text::print_json(&json::Document::new(&compared, &view))?;
    } else {
        text::print(&terminal::render(&view))?;
    }
    Ok(crossed.map_or(ExitCode::SUCCESS, |message| {
        output::warn(&message);
        exit::crossed()
    }))
}

fn crossing(comparison: &Comparison, limit: f64) -> Option<String> {
    [("total time", comparison.slowdown()), ("time waiting", comparison.wait_slowdown())]
        .into_iter()
        .find_map(|(what, ratio)| {
            let ratio = ratio.filter(|ratio| *ratio > limit)?;
            Some(format!("the {what} grew {ratio:.3}x, which is over --max-slowdown {limit}x"))
        })
}
