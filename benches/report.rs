//! How fast a capture is forecast, and `sqlhop report`'s time and memory on a large one.
//!
//! `cargo bench --bench report -- forecast` runs in this process, and `-- command` runs the command.
//! `SQLHOP_BENCH_EXCHANGES` sets the size of the captures.

use std::cell::LazyCell;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use sqlhop_capture::file::{Options, Reader, Writer};
use sqlhop_capture::record::*;
use sqlhop_forecast::forecast::{Depth, Question, Study};
use sqlhop_link::{AskedLink, Delay};

/// A name, connections, whether they overlap, and the statement of the `n`th exchange.
type Shape = (&'static str, u64, bool, fn(u64) -> u64);

/// Its transactions are four requests long, and each locks one of a hundred rows.
const LOCKING: &str = "32 workers, locks and a pool";

/// Its requests start on time however long the last took, so each is a page.
const STEADY: &str = "a steady load on a pool of 8";

const SHAPES: [Shape; 6] = [
    (LOCKING, 32, true, |n| n / 32 % 4),
    ("one loop", 1, false, |_| 0),
    ("32 workers, 200 statements", 32, true, |n| {
        n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40 & 0xFFFF
    }),
    ("one thread on a pool of 8", 8, false, |n| n % 3),
    (STEADY, 8, false, |n| n % 3),
    ("every statement differs", 4, true, |n| n + (1 << 16)),
];

/// Times `run` on a capture of each shape. It gives its time, and its peak memory if it knows it.
fn each_shape(
    c: &mut Criterion,
    group: &str,
    exchanges: u64,
    run: fn(&Path, Option<u32>) -> (Duration, Option<u64>),
) {
    let exchanges =
        std::env::var("SQLHOP_BENCH_EXCHANGES").map_or(exchanges, |n| n.parse().unwrap());
    let mut group = c.benchmark_group(group);
    group.throughput(Throughput::Elements(exchanges)).sampling_mode(SamplingMode::Flat);
    for shape in SHAPES {
        // A shape that the filter leaves out is never written.
        let capture = LazyCell::new(|| {
            let folder = tempfile::tempdir().unwrap();
            write(&folder.path().join("a.hop"), shape, exchanges).unwrap();
            folder
        });
        let mut peak = None;
        group.bench_function(shape.0, |b| {
            b.iter_custom(|runs| {
                let pool = (shape.0 == LOCKING).then_some(16);
                let runs = (0..runs).map(|_| run(&capture.path().join("a.hop"), pool));
                runs.inspect(|run| peak = peak.max(run.1)).map(|run| run.0).sum()
            });
        });
        peak.inspect(|kb| println!("peak memory: {} MB", kb * 1024 / 1_000_000));
    }
}

fn forecast(c: &mut Criterion) {
    each_shape(c, "forecast", 500_000, |path, pool| {
        let link = AskedLink { rtt: Some(Delay::Added(12_000_000)), ..AskedLink::default() };
        let question =
            Question { links: vec![link], depth: Depth::Diagnosis, ..Question::default() };
        let mut options = sqlhop_workload::Options::default();
        options.pool_sizes.0.extend(pool.map(|size| (None, size)));
        let started = Instant::now();
        let mut reader = Reader::open(&[path.into()]).unwrap().without_requests();
        let study = Study::of(&mut reader, &options).unwrap();
        assert_eq!(study.forecast(&question).unwrap().runs.len(), 1);
        (started.elapsed(), None)
    });
}

fn command(c: &mut Criterion) {
    each_shape(c, "command", 10_000_000, |path, pool| report(path, pool).unwrap());
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(1));
    targets = forecast, command
}
criterion_main!(benches);

fn write(
    path: &Path,
    (name, connections, overlap, statement): Shape,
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
    let table = Text::from("Ledger");
    let length = if overlap { 200_000 * (connections - 1) + 50_000 } else { 150_000 };
    let mut random = fastrand::Rng::with_seed(1);
    for n in 0..exchanges {
        let (due, length) = match name {
            STEADY => (n * 1_000_000, random.u64(150_000..800_000)),
            _ => (n * 200_000, length),
        };
        let noise = n.wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let (conn, seq) = (ConnId(n % connections), n / connections);
        let (start, end) = (due + (noise >> 50), due + length + (noise >> 49));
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
        let (place, row) = (seq % 4, (seq / 4 * connections + conn.0) % 100);
        let lock =
            Lock { kind: LockKind::Write, name: table.clone(), key: 1 + row, ..Lock::default() };
        let (begun, ends) = (name == LOCKING && place > 0, name != LOCKING || place == 3);
        let call = Call {
            locks: (name == LOCKING && place == 1).then_some(lock).into_iter().collect(),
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
            commits: ends.into(),
            in_transaction: begun,
            in_transaction_after: !ends,
            rows_affected: 1,
            calls: [call].into(),
            ..Exchange::default()
        })));
    }
    writer.finish()?;
    Ok(())
}

/// The time, and on Linux the peak of resident memory in KiB.
fn report(path: &Path, pool: Option<u32>) -> anyhow::Result<(Duration, Option<u64>)> {
    let started = Instant::now();
    let mut command = Command::new(env!("CARGO_BIN_EXE_sqlhop"));
    command.arg("report").arg(path).args(pool.map(|size| format!("--pool-size={size}")));
    let mut child = command.args(["--rtt", "12ms"]).stdout(Stdio::null()).spawn()?;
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
