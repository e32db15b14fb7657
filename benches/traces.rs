//! `sqlhop import`'s speed and memory on a chain of trace files in each format.
//!
//! `cargo bench --bench traces [-- FORMAT...]`; `SQLHOP_BENCH_MB` sets the size of a chain.

mod support;
#[path = "../tests/import/traces/write.rs"]
mod write;

use std::fs::File;

use write::Event;

const SESSIONS: u64 = 50;
const EVENTS_A_FILE: u64 = 100_000;

type Format = (&'static str, fn(&[Event]) -> Vec<u8>);

const FORMATS: [Format; 5] = [
    ("xel", write::xel),
    ("xml", write::ring_buffer),
    ("csv", write::csv),
    ("trc", write::trc),
    ("profiler-xml", write::profiler_xml),
];

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    // `cargo test --all-targets` does not pass it.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let wanted = 1_000_000 * std::env::var("SQLHOP_BENCH_MB").map_or(Ok(500), |mb| mb.parse())?;
    let is_chosen = |format: &&Format| arguments.len() == 1 || arguments.contains(&format.0.into());
    for (name, encode) in FORMATS.iter().filter(is_chosen) {
        let (folder, mut import) = (tempfile::tempdir()?, support::sqlhop());
        import.arg("import").arg("--capture").arg(folder.path().join("a.hop"));
        let (mut bytes, mut count) = (0, 0);
        while bytes < wanted {
            let events: Vec<Event> = (count..count + EVENTS_A_FILE).map(event).collect();
            let (path, file) = (folder.path().join(format!("{count}.{name}")), encode(&events));
            (bytes, count) = (bytes + file.len(), count + EVENTS_A_FILE);
            std::fs::write(&path, file)?;
            // Or the kernel would write it out during the import.
            File::options().append(true).open(&path)?.sync_all()?;
            import.arg(path);
        }
        let (time, peak) = support::measure(&mut import)?;
        let (megabytes, seconds) = (bytes as f64 / 1e6, time.as_secs_f64());
        println!(
            "{name}: {megabytes:.0} MB at {:.0} MB/s, {:.0} events a second, {} MB at the peak",
            megabytes / seconds,
            count as f64 / seconds,
            peak.unwrap_or(0) / 1_000_000
        );
    }
    Ok(())
}

/// One of 20 lookups as an ORM writes them, each time with another value.
fn event(n: u64) -> Event {
    let text = format!(
        "exec sp_executesql N'SELECT [o].[Id], [o].[CustomerId], [o].[PlacedAt], [o].[Total] FROM \
         [Orders{}] AS [o] WHERE [o].[Id] = @__id_0',N'@__id_0 int',@__id_0={n}",
        n % 20
    );
    let event = Event::new("rpc_completed", (51 + n % SESSIONS) as u16, 1000 + n * 200, 150, &text);
    Event { rows: 1, reads: 3, sequence: n + 1, activity: (n + 1) << 32, ..event }
}
