//! How fast `sqlhop report` reads a capture, and in how much memory.
//!
//! `cargo bench --bench report [-- EXCHANGES [FOLDER]]` writes a capture of each shape and times
//! the command on it. Captures in FOLDER are kept, and used again.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sqlhop_capture::file::{Options, Writer};
use sqlhop_capture::record::*;

const RUNS: usize = 3;

/// A name, connections, whether they overlap, and the statement of the `n`th exchange.
type Shape = (&'static str, u64, bool, fn(u64) -> u64);

const SHAPES: [Shape; 4] = [
    ("one loop", 1, false, |_| 0),
    ("32 workers, 200 statements", 32, true, |n| {
        n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40 & 0xFFFF
    }),
    ("one thread on a pool of 8", 8, false, |n| n % 3),
    ("every statement differs", 4, true, |n| n + (1 << 16)),
];

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with("--")).collect();
    let exchanges: u64 = args.first().map_or(Ok(10_000_000), |n| n.parse())?;
    let scratch = tempfile::tempdir()?;
    let folder = args.get(1).map_or(scratch.path().into(), PathBuf::from);
    println!("| {exchanges} exchanges | million a second | peak memory |\n|---|---|---|");
    for (i, shape) in SHAPES.into_iter().enumerate() {
        let path = folder.join(format!("report-{i}-{exchanges}.hop"));
        if !path.exists() {
            write(&path, shape, exchanges)?;
        }
        let mut runs = (0..RUNS).map(|_| report(&path)).collect::<anyhow::Result<Vec<_>>>()?;
        runs.sort();
        let rate = exchanges as f64 / runs[RUNS / 2].0.as_secs_f64() / 1e6;
        let peak = runs.iter().filter_map(|run| run.1).max();
        let peak = peak.map_or("not measured".into(), |kb| format!("{} MB", kb * 1024 / 1_000_000));
        println!("| {} | {rate:.2} | {peak} |", shape.0);
    }
    Ok(())
}

fn write(
    path: &Path,
    (_, connections, overlap, statement): Shape,
    exchanges: u64,
) -> anyhow::Result<()> {
    let mut writer = Writer::create(&Options { path: path.into(), ..Options::default() })?;
    for conn in (0..connections).map(ConnId) {
        let client = format!("10.0.0.1:{}", 5000 + conn.0).into();
        writer.write(Record::Opened(Box::new(Opened {
            conn,
            client,
            midway: true,
            ..Opened::default()
        })));
    }
    let text = |n| {
        Text::from(format!("UPDATE dbo.Ledger_{n} SET amount = @P1, note = @P2 WHERE id = @P3"))
    };
    let common: Vec<Text> = (0..200).map(text).collect();
    let length = if overlap { 200_000 * (connections - 1) + 50_000 } else { 150_000 };
    for n in 0..exchanges {
        let noise = n.wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let (conn, seq) = (ConnId(n % connections), n / connections);
        let (start, end) = (n * 200_000 + (noise >> 50), n * 200_000 + length + (noise >> 49));
        let edge = Edge {
            request_start: start,
            request_end: start,
            response_start: end,
            response_end: end,
        };
        let pattern = match statement(n) {
            n @ ..0x1_0000 => common[n as usize % common.len()].clone(),
            n => text(n),
        };
        let call = Call {
            kind: CallKind::Execute,
            access: Access::Write,
            pattern,
            values: noise,
            rows_affected: 1,
            ..Call::default()
        };
        let mut body = [7; 120];
        body[..8].copy_from_slice(&noise.to_le_bytes());
        // At the end's time, so that the records stay in order.
        writer.write(Record::Begin(Begin {
            conn,
            seq,
            at: end,
            kind: RequestKind::Rpc,
            ..Begin::default()
        }));
        writer.write(Record::Fragment(Fragment { conn, seq, at: end, data: body.to_vec().into() }));
        writer.write(Record::End(Box::new(Exchange {
            conn,
            seq,
            kind: RequestKind::Rpc,
            client: edge,
            server: edge,
            request: Flow { bytes: 128, packets: 1 },
            response: Flow { bytes: 40, packets: 1 },
            commits: 1,
            rows_affected: 1,
            calls: [call].into(),
            ..Exchange::default()
        })));
    }
    writer.finish()?;
    Ok(())
}

/// The time, and on Linux the peak of resident memory in KiB.
fn report(path: &Path) -> anyhow::Result<(Duration, Option<u64>)> {
    let started = Instant::now();
    let mut command = Command::new(env!("CARGO_BIN_EXE_sqlhop"));
    let mut child =
        command.arg("report").arg(path).args(["--rtt", "12ms"]).stdout(Stdio::null()).spawn()?;
    let mut peak = None;
    loop {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let high_water = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = peak.max(high_water.and_then(|kb| kb.trim_end_matches("kB").trim().parse().ok()));
        if let Some(exit) = child.try_wait()? {
            anyhow::ensure!(exit.success(), "sqlhop report failed");
            return Ok((started.elapsed(), peak));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
