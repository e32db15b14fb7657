//! The same load direct and through sqlhop, HAProxy and Toxiproxy. Run it with `scripts/peers`;
//! `docs/performance.md` has the method.

mod client;
mod measure;
mod neighbours;
mod relay;
mod rows;
mod server;
mod table;
mod tls;
mod wire;

use std::net::SocketAddr;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use client::{Connection, Request};
use rows::{ROWS, Row};
use table::Outcome;
use tls::Tls;

/// The longest that any one step may take.
const PATIENCE: Duration = Duration::from_secs(60);

/// Measure sqlhop against HAProxy and Toxiproxy on loopback
#[derive(Parser)]
struct Args {
    /// The rows to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    rows: Vec<String>,
    /// The binary to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_sqlhop"))]
    sqlhop: PathBuf,
    /// Rounds for every row, in place of each row's own number
    #[arg(long)]
    rounds: Option<NonZero<usize>>,
    /// Only serve the load, until standard input closes (for scripts/kernel-tcp)
    #[arg(long, hide = true, requires = "folder")]
    serve: Option<SocketAddr>,
    /// Only time new connections to that server (for scripts/kernel-tcp)
    #[arg(long, hide = true, requires = "folder")]
    cold: Option<SocketAddr>,
    /// Where those two share a certificate
    #[arg(long, hide = true)]
    folder: Option<PathBuf>,
    /// Passed by `cargo bench`, and not by `cargo test --all-targets`
    #[arg(long, hide = true)]
    bench: bool,
}

struct Bench {
    sqlhop: PathBuf,
    folder: PathBuf,
    server: server::Server,
    tls: Tls,
}

fn main() -> Result<()> {
    let args = Args::parse();
    match (&args.folder, args.serve, args.cold) {
        (Some(folder), Some(address), _) => serve(folder, address),
        (Some(folder), _, Some(address)) => runtime()?.block_on(cold(folder, address)),
        _ if args.bench => compare(args),
        _ => Ok(()),
    }
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

fn compare(args: Args) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "this benchmark reads /proc; run it on Linux");
    let folder = tempfile::tempdir()?;
    let tls = Tls::in_folder(folder.path())?;
    let server = server::start("127.0.0.1:0".parse()?, tls.acceptor.clone())?;
    let bench = Bench { sqlhop: args.sqlhop, folder: folder.path().into(), server, tls };
    let runtime = runtime()?;

    println!("{}\n\n{}", setting()?, table::FIGURES_HEADER);
    let mut outcomes = Vec::new();
    for row in ROWS
        .iter()
        .filter(|row| args.rows.is_empty() || args.rows.iter().any(|name| name == row.name))
    {
        let row = Row { rounds: args.rounds.map_or(row.rounds, NonZero::get), ..*row };
        let series = runtime.block_on(measure::run(&bench, &row)).context(row.name)?;
        let outcome = Outcome { row, series };
        println!("{}", outcome.figures());
        outcomes.push(outcome);
    }
    println!("\nCPU in those runs, where 100% is one core, and what sqlhop's capture held:\n");
    println!("{}", table::CPU_HEADER);
    outcomes.iter().for_each(|outcome| println!("{}", outcome.cpu()));
    ensure!(
        outcomes.iter().all(Outcome::is_fully_recorded),
        "a capture's counts differ from what was sent"
    );
    Ok(())
}

/// The hardware and the peers' versions.
fn setting() -> Result<String> {
    let version = |program: &str, flag: &str| -> Result<String> {
        let output = Command::new(program).arg(flag).output();
        let output = output.with_context(|| {
            format!("cannot run {program}; use scripts/peers, which installs it")
        })?;
        Ok(String::from_utf8_lossy(&output.stdout)
            .split_whitespace()
            .nth(2)
            .unwrap_or("?")
            .to_owned())
    };
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name\t: "));
    Ok(format!(
        "{} cores of {}, Linux {}; HAProxy {}, Toxiproxy {}.",
        thread::available_parallelism()?,
        model.unwrap_or(std::env::consts::ARCH),
        fs::read_to_string("/proc/sys/kernel/osrelease")?
            .split(['-', '\n'])
            .next()
            .unwrap_or_default(),
        version("haproxy", "-v")?,
        version("toxiproxy-server", "-version")?,
    ))
}

fn serve(folder: &Path, address: SocketAddr) -> Result<()> {
    server::response(wire::Table::WIDE_5MB);
    println!("{}", server::start(address, Tls::in_folder(folder)?.acceptor)?.address);
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

/// Prints the seconds that a login, a login with TLS, and 5 MB on a new connection take.
async fn cold(folder: &Path, address: SocketAddr) -> Result<()> {
    let request = Request::Scan(wire::Table::WIDE_5MB);
    request.response_size();
    let connector = Tls::in_folder(folder)?.connector;
    // A process's first handshake also seeds its random generator, which takes tens of milliseconds.
    Connection::log_in(address, Some(connector.clone())).await?;
    let start = Instant::now();
    let mut plain = Connection::log_in(address, None).await?;
    let login = start.elapsed();
    let result = plain.repeat(request, start).await?[0];
    let start = Instant::now();
    Connection::log_in(address, Some(connector)).await?;
    println!("{} {} {}", login.as_secs_f64(), start.elapsed().as_secs_f64(), result.as_secs_f64());
    Ok(())
}
