//! `sqlhop redact`: a copy of a capture without its data.

use std::path::PathBuf;
use std::process::ExitCode;

use sqlhop_capture::file::{Loss, Options, Writer};
use sqlhop_capture::record::{Gap, GapCause, Record};

use crate::{exit, input, output, text};

#[derive(clap::Args)]
pub struct Args {
    /// A capture, or parts of one
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Where to write the copy
    #[arg(long, value_name = "FILE")]
    capture: PathBuf,

    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    crate::wildcards::expand(&mut args.files);
    let mut reader = input::open(&args.files)?;
    let [header] = reader.headers() else {
        return Err(exit::usage(
            "these are different captures, on different clocks; redact each on its own",
        ));
    };
    output::refuse_input(&args.capture, reader.paths())?;
    let (origin, start_unix) = (header.origin, header.start_unix);
    let options = Options {
        path: args.capture,
        force: args.force,
        redact: true,
        origin,
        start_unix,
        ..Options::default()
    };
    let mut writer = Writer::create(&options)?;
    let mut end = 0;
    for record in reader.by_ref() {
        end = record.at();
        writer.write(record);
    }
    // A loss at either end leaves no gap among the records, and the copy must still own up to it.
    if reader.losses().iter().any(|loss| !matches!(loss, Loss::Gaps { .. } | Loss::Events { .. })) {
        writer.write(Record::Gap(Gap {
            from: end,
            to: end,
            cause: GapCause::Damaged,
            ..Gap::default()
        }));
    }
    let summary = writer.finish()?;
    input::warn(&reader);
    text::print(&format!(
        "Saved {}: {}, without values, literals or error texts. The original is unchanged.\n",
        text::clean(&summary.path.display().to_string()),
        text::counted(summary.requests, "request")
    ))?;
    Ok(ExitCode::SUCCESS)
}
