//! `sqlhop replay --server`: the capture, run on a server.

mod args;
mod progress;
mod summary;
mod view;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use anyhow::{Context, bail};
use sqlhop_capture::file::{self, Recorder};
use sqlhop_capture::record::{LinkSettings, Nanos, Origin};
use sqlhop_link::{Delay, text_file};
use sqlhop_net::ConnectionString;
use sqlhop_net::client::{Blocking, ClientError, Server, default_login};
use sqlhop_replay::live::{Mapping, Measured, Options, Refusal, Replay, Script, Survey, Writes};

pub use args::Args;
use progress::Progress;
use summary::{Row, Summary};

use crate::report::Inputs;
use crate::{exit, input, output, text};

const MAX_SCRIPT_BYTES: u64 = 256 << 20;

pub fn run(args: &Args, inputs: &Inputs) -> anyhow::Result<ExitCode> {
    let settings = args.server.parsed()?.context("there is no --server")?;
    let asked = inputs.link.list()?;
    let runs = asked.len() as u64 * u64::from(args.runs);
    if args.capture.is_some() && runs > 1 {
        return Err(exit::usage("--capture saves one run; give one --rtt, and no --runs"));
    }
    if let Some(path) = &args.capture {
        // Now, and not after `--before-each` has run.
        output::refuse_input(path, &inputs.files)?;
        if path.is_file() && !args.force {
            bail!("{} exists; choose another name, or add --force", path.display());
        }
    }
    let (replay, mapping) = guard(args, inputs, &settings)?;
    let writes = args.allow_writes && replay.survey().writes > 0;
    if writes && runs > 1 && args.before_each.is_none() && !args.self_cleaning {
        return Err(exit::usage(format!(
            "each of the {runs} runs would write on top of the last; give --before-each FILE.sql \
             to reset the data, or --self-cleaning if the capture cleans up after itself"
        )));
    }
    let script = args.before_each.as_deref().map(|path| script(path, &mapping)).transpose()?;
    let forecasts = inputs.forecast()?;
    let mut unbatched = unbatched(inputs)?.into_iter();

    let settings = args.server.connection()?.unwrap_or(settings);
    let server = Server::new(&settings).map_err(|error| exit::usage(error.to_string()))?;
    let databases: Vec<&str> =
        replay.survey().databases.iter().map(|d| mapping.target(d)).collect();
    let home = match (settings.database.as_deref(), &databases[..]) {
        (Some(named), _) => named,
        (None, [first, rest @ ..]) if script.is_none() || rest.iter().all(|d| d == first) => first,
        (None, []) if script.is_none() => "",
        _ => {
            return Err(exit::usage(
                "the capture uses several databases, so --before-each needs to know where to \
                 start; map each with --map-database, and add Database= to the connection string",
            ));
        }
    };
    if script.is_some() && mapping.moves(home) {
        return Err(exit::usage(format!(
            "--before-each would run in {home}, which the mapping keeps the replay out of; \
             change Database= in the connection string"
        )));
    }
    let first = connect(&server, home)?;
    let path_rtt = first.path_rtt();
    let mut summary = Summary::new(inputs, &server, first.granted(), &databases, path_rtt);
    drop(first);
    for (forecast, asked) in forecasts.into_iter().zip(&asked) {
        let mut link = forecast.link;
        // A total is made up from this path, which need not be the recorded one.
        if let Some(total @ Delay::Total(_)) = asked.rtt {
            link.rtt = total.added(asked.baseline_rtt.or(path_rtt).unwrap_or(0));
        }
        summary.rows.push(Row { forecast, unbatched_s: unbatched.next(), link, runs: Vec::new() });
    }

    let links = summary.rows.iter().map(|row| row.link);
    let mut progress = Progress::start(replay.survey().effort, links, args.runs)?;
    let mut failure = None;
    // Round by round, so that a server that drifts does not favour one RTT.
    'runs: for _ in 0..args.runs {
        for row in &mut summary.rows {
            let reset = script.as_ref().map_or(Ok(()), |script| {
                progress.resetting();
                reset(script, connect(&server, home)?, args, &progress)
            });
            if progress.interrupted() {
                break 'runs;
            }
            let run = |()| measure(&replay, &server, row.link, args, inputs, &mut progress);
            match reset.and_then(run) {
                Ok(measured) => row.runs.push(measured),
                Err(error) => {
                    failure = Some(error);
                    break 'runs;
                }
            }
        }
    }
    summary.interrupted = progress.finish();

    if failure.is_none() || summary.rows.iter().any(|row| !row.runs.is_empty()) {
        summary.explain(replay.survey(), &mapping, args.allow_writes);
        if inputs.json {
            text::print_json(&summary.json())?;
        } else {
            text::print(&view::render(&summary))?;
        }
        summary.warnings.iter().for_each(|warning| output::warn(warning));
    }
    match failure {
        Some(error) => Err(error),
        None if summary.interrupted => bail!("interrupted; open transactions were rolled back"),
        None if summary.diverged() => Ok(exit::crossed()),
        None => Ok(ExitCode::SUCCESS),
    }
}

/// Reads the whole capture, and refuses it if it could do damage. Nothing has been dialled yet.
fn guard(
    args: &Args,
    inputs: &Inputs,
    settings: &ConnectionString,
) -> anyhow::Result<(Replay, Mapping)> {
    let mut reader = input::open(&inputs.files)?;
    if reader.headers().iter().any(|header| header.redacted) {
        bail!(
            "a redacted capture has lost its values, so it cannot be sent to a server; replay \
             the original, or leave out --server to simulate this one"
        );
    }
    let mut options = Options {
        plan: inputs.plan_options()?,
        writes: match (args.allow_writes, args.read_only) {
            (_, true) => Writes::Skip,
            (true, _) => Writes::Allow,
            _ => Writes::Refuse,
        },
        mapping: Mapping::default(),
        packet_size: inputs.packet_size,
        timeout: args.timeout.as_nanos().try_into().unwrap_or(Nanos::MAX),
    };
    let mut survey = Survey::of(&mut reader, &options)?;
    input::warn(&reader);
    let named = settings.database.as_deref().filter(|name| !name.is_empty());
    options.mapping = Mapping::new(&survey.databases, args.map_database.clone(), named)
        .map_err(|error| exit::usage(error.to_string()))?;
    if options.mapping.in_force() {
        survey = Survey::of(input::open(&inputs.files)?, &options)?;
    }
    let mapping = options.mapping.clone();
    let replay =
        Replay::new(options, survey).map_err(|why| refuse(&why, &settings.server, &mapping))?;
    Ok((replay, mapping))
}

fn refuse(refusal: &Refusal, server: &str, mapping: &Mapping) -> anyhow::Error {
    let requests = |count| text::counted(count, "request");
    match refusal {
        Refusal::Writes { count, first } => exit::usage(format!(
            "{} may write to {server} (the first: {}); add --allow-writes if its data may be \
             changed, or --read-only to send only the reads",
            requests(*count),
            text::fit(first, 60)
        )),
        Refusal::Escapes { count, database, first } => exit::usage(format!(
            "{} would leave the mapped databases on {server} (the first names {database}: {}); \
             restore a copy under the recorded names on another server{}",
            requests(*count),
            text::fit(first, 60),
            match mapping.moves(database) {
                true => String::new(),
                false => format!(", or allow it with --map-database {database}={database}"),
            }
        )),
        Refusal::Nothing(Some(reason)) => anyhow::anyhow!(
            "no request of this capture can be sent (most: {reason}); record it again through \
             `sqlhop proxy` with --tls inspect, from before the application connects"
        ),
        Refusal::Nothing(None) => anyhow::anyhow!(
            "there is no request to send; check the capture and the filters with `sqlhop report`"
        ),
    }
}

/// The predicted times without batching, if there is any.
fn unbatched(inputs: &Inputs) -> anyhow::Result<Vec<f64>> {
    if inputs.rewrite.batch.max(inputs.rewrite.commit_every) <= 1 {
        return Ok(Vec::new());
    }
    let mut plain = inputs.clone();
    (plain.rewrite.batch, plain.rewrite.commit_every) = (1, 1);
    Ok(plain.forecast()?.iter().map(|run| run.predicted_s).collect())
}

fn script(path: &Path, mapping: &Mapping) -> anyhow::Result<Script> {
    let script = Script::parse(&text_file::read(path, MAX_SCRIPT_BYTES)?, mapping);
    script.map_err(|error| exit::usage(format!("{}: {error}", path.display())))
}

fn connect(server: &Arc<Server>, database: &str) -> anyhow::Result<Blocking> {
    Blocking::connect(server, default_login(database), false).map_err(|error| match error {
        ClientError::Dial(error) => anyhow::anyhow!("{error}"),
        error => anyhow::anyhow!("cannot log in to {}: {error}", server.address),
    })
}

fn reset(
    script: &Script,
    mut to: Blocking,
    args: &Args,
    progress: &Progress,
) -> anyhow::Result<()> {
    let name = args.before_each.as_deref().unwrap_or(Path::new("")).display();
    for (line, sql) in script.batches() {
        let started = Instant::now();
        let patient = || !progress.interrupted() && started.elapsed() < args.timeout;
        match to.batch(sql, patient) {
            Ok(_) => {}
            Err(ClientError::TimedOut) => {
                bail!("the batch at line {line} of {name} timed out; raise --timeout if it is slow")
            }
            Err(error) => bail!("the batch at line {line} of {name} failed with {error}"),
        }
    }
    if to.batch("SELECT 1 WHERE @@TRANCOUNT > 0", || !progress.interrupted())? > 0 {
        bail!("{name} leaves a transaction open, which undoes it; add a COMMIT");
    }
    Ok(())
}

fn measure(
    replay: &Replay,
    server: &Arc<Server>,
    link: LinkSettings,
    args: &Args,
    inputs: &Inputs,
    progress: &mut Progress,
) -> anyhow::Result<Measured> {
    let reader = input::open(&inputs.files)?;
    let recorder = args.capture.as_ref().map(|path| {
        let recorder = Recorder::new();
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let options = file::Options {
            path: path.clone(),
            force: args.force,
            origin: Origin::LiveReplay,
            start_unix: since_epoch.as_nanos() as u64,
            ..file::Options::default()
        };
        recorder.start(&options).map(|()| recorder)
    });
    let recorder = recorder.transpose()?;
    progress.next_run(link.rtt);
    let measured = replay.run(server, reader, link, recorder.as_ref(), |done| progress.tell(done));
    recorder.and_then(|recorder| recorder.stop()).transpose()?;
    Ok(measured?)
}
