//! The time, CPU and memory of every command that reads a recording, on recordings of your choice.
//!
//! `cargo bench --bench commands [-- ROW...]` takes its files from the environment, and leaves out
//! the rows of those that are not named:
//!
//! - `SQLHOP_BENCH_RECORDING`: packets, or a `.hop` capture.
//! - `SQLHOP_BENCH_DELAYED`: the same kind of work under a longer round trip, in either form.
//! - `SQLHOP_BENCH_TRACE`: a trace.
//!
//! `SQLHOP_BENCH_ROUNDS` says how often each row runs, and `SQLHOP_BENCH_BINARY` times another build.

mod support;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

/// A name, and the command's words. Those in capitals stand for files.
type Row = (&'static str, &'static str);

const ROWS: [Row; 12] = [
    ("import-packets", "import PACKETS --capture out.hop --force"),
    ("import-trace", "import TRACE --capture out.hop --force"),
    ("report", "report CAPTURE --rtt 5ms"),
    ("report-trace", "report TRACED --rtt 5ms"),
    ("json", "report CAPTURE --rtt 5ms --json"),
    ("markdown", "report CAPTURE --rtt 5ms --markdown"),
    ("html", "report CAPTURE --rtt 5ms --html out.html --force"),
    ("three-hops", "report CAPTURE --rtt 1ms,5ms,20ms"),
    ("calibrate", "report CAPTURE --rtt 5ms --calibrate DELAYED"),
    ("compare", "compare CAPTURE DELAYED"),
    ("replay", "replay CAPTURE --rtt 5ms"),
    ("parquet", "export CAPTURE --out out.parquet --force"),
];

/// The kernel counts a process's CPU time in ticks this long.
const TICK: Duration = Duration::from_millis(10);

/// What one run took. Only Linux tells the last two.
struct Cost {
    wall: Duration,
    cpu: Option<Duration>,
    peak_bytes: Option<u64>,
}

fn main() -> anyhow::Result<()> {
    let mut chosen: Vec<String> = std::env::args().skip(1).collect();
    // `cargo test --all-targets` does not pass it.
    let Some(flag) = chosen.iter().position(|argument| argument == "--bench") else {
        return Ok(());
    };
    chosen.remove(flag);
    let rounds = std::env::var("SQLHOP_BENCH_ROUNDS").map_or(Ok(3), |rounds| rounds.parse())?;
    anyhow::ensure!(rounds > 0, "SQLHOP_BENCH_ROUNDS must be at least 1");
    let folder = tempfile::tempdir()?;
    let files = files(folder.path())?;
    if files.is_empty() {
        eprintln!("skipped: set SQLHOP_BENCH_RECORDING or SQLHOP_BENCH_TRACE");
        return Ok(());
    }

    let is_chosen = |row: &&Row| chosen.is_empty() || chosen.contains(&row.0.into());
    let mut rows = Vec::new();
    for (name, words) in ROWS.iter().filter(is_chosen) {
        let Some(arguments) = arguments(words, &files) else { continue };
        let mut command = sqlhop()?;
        command.args(arguments).current_dir(folder.path()).stderr(Stdio::null());
        rows.push((name, command, Vec::new()));
    }
    // The rows take turns, so that their ratios hold while the machine's speed drifts.
    for _ in 0..rounds {
        for (_, command, costs) in &mut rows {
            costs.push(cost(command)?);
        }
    }

    println!("| row | wall, s | CPU, s | peak, MB |\n|---|--:|--:|--:|");
    for (name, _, mut costs) in rows {
        costs.sort_by_key(|cost| cost.wall);
        let Cost { wall, cpu, .. } = costs[costs.len() / 2];
        let peak = costs.iter().filter_map(|cost| cost.peak_bytes).max();
        println!(
            "| `{name}` | {:.2} | {} | {} |",
            wall.as_secs_f64(),
            cpu.map(|cpu| format!("{:.2}", cpu.as_secs_f64())).unwrap_or_default(),
            peak.map(|bytes| (bytes / 1_000_000).to_string()).unwrap_or_default(),
        );
    }
    Ok(())
}

fn sqlhop() -> anyhow::Result<Command> {
    Ok(named("SQLHOP_BENCH_BINARY")?.map_or_else(support::sqlhop, Command::new))
}

/// The file that a variable names, in full, since the commands run in another folder.
fn named(variable: &str) -> anyhow::Result<Option<PathBuf>> {
    Ok(std::env::var_os(variable).map(std::path::absolute).transpose()?)
}

/// The files that the rows' words stand for. It imports into `folder` those that are no captures.
fn files(folder: &Path) -> anyhow::Result<Vec<(&'static str, PathBuf)>> {
    let given = [
        ("SQLHOP_BENCH_RECORDING", "CAPTURE", Some("PACKETS")),
        ("SQLHOP_BENCH_DELAYED", "DELAYED", None),
        ("SQLHOP_BENCH_TRACE", "TRACED", Some("TRACE")),
    ];
    let mut files = Vec::new();
    for (variable, imported, raw) in given {
        let Some(path) = named(variable)? else { continue };
        if path.extension().is_some_and(|extension| extension == "hop") {
            files.push((imported, path));
            continue;
        }
        let capture = folder.join(imported).with_extension("hop");
        let mut import = sqlhop()?;
        import.arg("import").arg(&path).arg("--capture").arg(&capture);
        support::measure(&mut import)?;
        files.push((imported, capture));
        files.extend(raw.map(|word| (word, path)));
    }
    Ok(files)
}

/// `None` if one of the files was not given.
fn arguments(words: &str, files: &[(&str, PathBuf)]) -> Option<Vec<PathBuf>> {
    let argument = |word: &str| match word.chars().all(|letter| letter.is_ascii_uppercase()) {
        true => files.iter().find(|file| file.0 == word).map(|file| file.1.clone()),
        false => Some(word.into()),
    };
    words.split(' ').map(argument).collect()
}

fn cost(command: &mut Command) -> anyhow::Result<Cost> {
    let before = cpu_of_children();
    let (wall, peak_bytes) = support::measure(command)?;
    let cpu = cpu_of_children().zip(before).map(|(after, before)| after - before);
    Ok(Cost { wall, cpu, peak_bytes })
}

/// The user and system time of all children that have been waited for.
fn cpu_of_children() -> Option<Duration> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    // They are fields 16 and 17, and the program's name in brackets is field 2.
    let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(13).take(2);
    Some(TICK * ticks.map(|ticks| ticks.parse::<u32>().ok()).sum::<Option<u32>>()?)
}
