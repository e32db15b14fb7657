//! `sqlhop import`'s memory for each open connection: `cargo bench --bench connections`.

mod support;
#[allow(dead_code, reason = "only its messages are used")]
#[path = "peers/wire.rs"]
mod wire;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::Context;

const CONNECTIONS: u32 = 50_000;
const LOOKUPS: usize = 3;
const MICROS_A_PACKET: u64 = 100;
const SYN: u8 = 0x02;
const ACK: u8 = 0x10;

fn main() -> anyhow::Result<()> {
    // `cargo test --all-targets` does not pass it.
    if !std::env::args().any(|arg| arg == "--bench") {
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let (packets, capture) = (folder.path().join("a.pcap"), folder.path().join("a.hop"));
    write(&packets)?;
    let mut import = support::sqlhop();
    let (_, peak) =
        support::measure(import.arg("import").arg(packets).arg("--capture").arg(capture))?;
    let peak = peak.context("this benchmark reads /proc; run it on Linux")? as f64;
    let each = peak / f64::from(CONNECTIONS);
    println!(
        "{CONNECTIONS} connections: {:.0} MB at the peak, {:.1} kB each",
        peak / 1e6,
        each / 1e3
    );
    Ok(())
}

/// Every connection logs in, then all take turns to make lookups, and none closes.
fn write(path: &Path) -> io::Result<()> {
    const RAW_IP: u32 = 101;
    let mut out = BufWriter::new(File::create(path)?);
    out.write_all(
        [0xA1B2_C3D4, 0x0004_0002, 0, 0, 65_535, RAW_IP].map(u32::to_le_bytes).as_flattened(),
    )?;
    let mut file = Packets { out, micros: 0, next: vec![[0; 2]; CONNECTIONS as usize] };
    let login = [
        wire::prelogin(wire::PRELOGIN),
        wire::prelogin(wire::RESPONSE),
        wire::login(),
        wire::login_response(),
    ];
    for conn in 0..CONNECTIONS {
        file.segment(conn, 0, SYN, &[])?;
        file.segment(conn, 1, SYN | ACK, &[])?;
        for (turn, message) in login.iter().enumerate() {
            file.segment(conn, turn % 2, ACK, message)?;
        }
    }
    let (lookup, response) = (wire::lookup(), wire::lookup_response());
    for conn in (0..LOOKUPS).flat_map(|_| 0..CONNECTIONS) {
        file.segment(conn, 0, ACK, &lookup)?;
        file.segment(conn, 1, ACK, &response)?;
    }
    file.out.flush()
}

struct Packets {
    out: BufWriter<File>,
    micros: u64,
    /// Each connection's next sequence numbers: the client's, and the server's.
    next: Vec<[u32; 2]>,
}

impl Packets {
    fn segment(&mut self, conn: u32, from: usize, flags: u8, data: &[u8]) -> io::Result<()> {
        let (next, to) = (&mut self.next[conn as usize], 1 - from);
        let hosts = [[10, 0, 1, (conn % 200) as u8], [10, 0, 0, 1]];
        let ports = [10_000 + conn as u16, 1433];
        let packet = [
            &[0x45, 0][..],
            &(40 + data.len() as u16).to_be_bytes(),
            &[0, 0, 0, 0, 64, 6, 0, 0],
            &hosts[from],
            &hosts[to],
            &ports[from].to_be_bytes(),
            &ports[to].to_be_bytes(),
            &next[from].to_be_bytes(),
            &next[to].to_be_bytes(),
            &[0x50, flags, 0xFF, 0xFF, 0, 0, 0, 0],
            data,
        ]
        .concat();
        next[from] += data.len() as u32 + u32::from(flags & SYN != 0);
        self.micros += MICROS_A_PACKET;
        let (seconds, micros) =
            ((self.micros / 1_000_000) as u32, (self.micros % 1_000_000) as u32);
        let len = packet.len() as u32;
        self.out.write_all([seconds, micros, len, len].map(u32::to_le_bytes).as_flattened())?;
        self.out.write_all(&packet)
    }
}
