//! Starts, watches and stops the relays under test.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::rows::Row;
use crate::{Bench, PATIENCE, tls};

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Direct,
    Sqlhop,
    Haproxy,
    Toxiproxy,
}

impl Route {
    pub const ALL: [Self; 4] = [Self::Direct, Self::Sqlhop, Self::Haproxy, Self::Toxiproxy];

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Sqlhop => "sqlhop",
            Self::Haproxy => "HAProxy",
            Self::Toxiproxy => "Toxiproxy",
        }
    }
}

/// What was sent, or what a capture says was.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub requests: u64,
    pub rows: u64,
}

pub struct Relay {
    pub address: SocketAddr,
    process: Option<Child>,
}

impl Relay {
    pub fn start(bench: &Bench, route: Route, row: &Row) -> Result<Self> {
        let address = free_address()?;
        match route {
            Route::Direct => Ok(Self { address: bench.server.address, process: None }),
            Route::Sqlhop => Self::spawn(bench, sqlhop(bench, row, address), address),
            Route::Haproxy => Self::spawn(bench, haproxy(bench, row, address)?, address),
            Route::Toxiproxy => Self::toxiproxy(bench, row, address),
        }
        .with_context(|| format!("cannot start {}", route.name()))
    }

    fn toxiproxy(bench: &Bench, row: &Row, api: SocketAddr) -> Result<Self> {
        let mut command = Command::new("toxiproxy-server");
        command
            .args(["-host", "127.0.0.1", "-port", &api.port().to_string()])
            .env("LOG_LEVEL", "fatal");
        let mut relay = Self::spawn(bench, command, api)?;
        relay.address = free_address()?;
        post(
            api,
            "/proxies",
            &json!({"name": "tds", "listen": relay.address, "upstream": bench.server.address}),
        )?;
        for stream in ["upstream", "downstream"].into_iter().filter(|_| !row.rtt.is_zero()) {
            let attributes = json!({"latency": row.rtt.as_millis() / 2});
            post(
                api,
                "/proxies/tds/toxics",
                &json!({"type": "latency", "stream": stream, "attributes": attributes}),
            )?;
        }
        Ok(relay)
    }

    fn spawn(bench: &Bench, mut command: Command, address: SocketAddr) -> Result<Self> {
        let log = bench.folder.join(format!("{}.log", address.port()));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let child = command.spawn().context("run scripts/peers, which installs the peers")?;
        let mut relay = Self { address, process: Some(child) };
        let start = Instant::now();
        while TcpStream::connect(address).is_err() {
            if relay.has_ended()? || start.elapsed() > PATIENCE {
                bail!("it never listened: {}", fs::read_to_string(log)?);
            }
            sleep(Duration::from_millis(10));
        }
        Ok(relay)
    }

    fn has_ended(&mut self) -> Result<bool> {
        Ok(self.process.as_mut().map(Child::try_wait).transpose()?.flatten().is_some())
    }

    /// Its folder in `/proc`.
    pub fn task(&self) -> Option<PathBuf> {
        self.process.as_ref().map(|child| format!("/proc/{}", child.id()).into())
    }

    /// Stops sqlhop as an operator would, and has it report on its own capture.
    pub fn into_recorded(mut self, bench: &Bench) -> Result<Counts> {
        let id = self.process.as_ref().context("no process")?.id();
        Command::new("sh").args(["-c", &format!("kill -TERM {id}")]).status()?;
        let start = Instant::now();
        while !self.has_ended()? {
            ensure!(start.elapsed() < PATIENCE, "sqlhop did not stop on SIGTERM");
            sleep(Duration::from_millis(10));
        }
        let capture = capture(bench, self.address);
        let output =
            Command::new(&bench.sqlhop).args(["report", "--json"]).arg(&capture).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::remove_file(capture)?;
        let report: Value = serde_json::from_slice(&output.stdout)?;
        let count = |key| report[key].as_u64().with_context(|| format!("the report has no {key}"));
        Ok(Counts { requests: count("requests")?, rows: count("rows")? })
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(child) = &mut self.process {
            _ = child.kill();
            _ = child.wait();
        }
    }
}

/// User and system time of a `/proc` task, in seconds.
pub fn cpu_seconds(task: &Path) -> Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(task.join("stat"))?;
    let (_, after_name) = stat.rsplit_once(") ").context("an unreadable stat file")?;
    let ticks = after_name.split(' ').skip(11).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

pub fn resident_bytes(task: &Path) -> Result<f64> {
    let status = fs::read_to_string(task.join("status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    Ok(value.context("no VmRSS")?.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}

fn capture(bench: &Bench, address: SocketAddr) -> PathBuf {
    bench.folder.join(format!("{}.hop", address.port()))
}

fn sqlhop(bench: &Bench, row: &Row, address: SocketAddr) -> Command {
    let mut command = Command::new(&bench.sqlhop);
    command.args(["proxy", "--listen", &address.to_string()]);
    command.args(["--upstream", &bench.server.address.to_string()]);
    command.arg("--capture").arg(capture(bench, address));
    command.arg("--cert").arg(&bench.tls.certificate).arg("--key").arg(&bench.tls.key);
    command.arg("--server-ca").arg(&bench.tls.certificate);
    if !row.rtt.is_zero() {
        command.args(["--rtt", &format!("{}us", row.rtt.as_micros())]);
    }
    command.args(row.flags);
    command
}

/// Its defaults, but for the limits that it requires. With TLS it ends both legs, as sqlhop does.
fn haproxy(bench: &Bench, row: &Row, address: SocketAddr) -> Result<Command> {
    let (certificate, alpn) = (bench.tls.certificate.display(), tls::ALPN);
    let (front, back) = if row.tls {
        (
            format!("ssl crt {certificate} alpn {alpn}"),
            format!("ssl ca-file {certificate} alpn {alpn}"),
        )
    } else {
        Default::default()
    };
    let upstream = bench.server.address;
    let configuration = bench.folder.join("haproxy.cfg");
    fs::write(
        &configuration,
        format!(
            "global
                maxconn 1100
            listen tds
                mode tcp
                timeout connect 1m
                timeout client 1m
                timeout server 1m
                bind {address} {front}
                server load {upstream} {back}\n"
        ),
    )?;
    let mut command = Command::new("haproxy");
    command.args(["-db", "-f"]).arg(configuration);
    Ok(command)
}

fn post(api: SocketAddr, path: &str, body: &Value) -> Result<()> {
    let body = body.to_string();
    let mut socket = TcpStream::connect(api)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    write!(socket, "POST {path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    let mut reply = String::new();
    socket.read_to_string(&mut reply)?;
    ensure!(reply.starts_with("HTTP/1.0 2"), "Toxiproxy refused {path}: {reply}");
    Ok(())
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}
