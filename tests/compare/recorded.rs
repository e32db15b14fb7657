//! A real driver's job against the stand-in, recorded through the proxy before and after a change.
//! Each change adds seconds to a job of milliseconds, so a busy machine cannot outweigh it.

use std::time::Duration;

use sqlhop_capture::file;
use sqlhop_proxy::{Config, Proxy, TlsMode};
use sqlhop_stand_in::{Encryption, Options, StandIn};
use tokio_util::compat::TokioAsyncWriteCompatExt;

use crate::support::folder::Folder;

const ROUNDS: u32 = 10;

async fn job(connection: &str) -> tiberius::Result<()> {
    let mut config = tiberius::Config::from_ado_string(connection)?;
    config.encryption(tiberius::EncryptionLevel::NotSupported);
    let socket = tokio::net::TcpStream::connect(config.get_addr()).await?;
    socket.set_nodelay(true)?;
    let mut client = tiberius::Client::connect(config, socket.compat_write()).await?;
    client.execute("CREATE TABLE stock (id int)", &[]).await?;
    for id in 0..ROUNDS as i32 {
        client.execute("SELECT count(*) FROM stock", &[]).await?;
        client.execute("INSERT INTO stock VALUES (@P1)", &[&id]).await?;
        client.execute("SELECT id FROM stock WHERE id = @P1", &[&id]).await?;
        client.execute("SELECT id FROM stock WHERE id = @P1", &[&0]).await?;
    }
    client.close().await
}

fn record(folder: &Folder, capture: &str, rtt: Duration, commit_latency: Duration) {
    let options =
        Options { encryption: Encryption::Unavailable, commit_latency, ..Options::default() };
    let server = StandIn::start(options).unwrap();
    let mut config =
        Config::new(server.address().to_string().parse().unwrap(), TlsMode::Passthrough);
    config.link.rtt = rtt.as_nanos() as u64;
    config.capture = Some(file::Options { path: folder.path(capture), ..file::Options::default() });
    let proxy = Proxy::start(config).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(job(&server.connection_string_via(proxy.address()))).unwrap();
    assert!(proxy.handle().wait_idle(Duration::from_secs(60)));
    proxy.stop().capture.unwrap().unwrap();
}

fn compared(rtt: Duration, commit_latency: Duration) -> serde_json::Value {
    let folder = Folder::new();
    record(&folder, "before.hop", Duration::ZERO, Duration::ZERO);
    record(&folder, "after.hop", rtt, commit_latency);
    assert!(folder.ok("compare before.hop after.hop").contains("stand-in"));
    let json = folder.json("compare before.hop after.hop");
    assert_eq!(json["same_work"], true, "{json:#}");
    json
}

#[test]
fn one_pattern_slowed_on_the_server_comes_first_and_the_server_is_blamed() {
    let json = compared(Duration::ZERO, Duration::from_secs(5) / ROUNDS);
    assert_eq!(json["cause"], "server", "{json:#}");
    assert_eq!(json["patterns"][0]["text"], "INSERT INTO stock VALUES (@P1)");
}

#[test]
fn a_longer_round_trip_is_blamed_on_the_network() {
    let json = compared(Duration::from_secs(5) / (4 * ROUNDS), Duration::ZERO);
    assert_eq!(json["cause"], "network", "{json:#}");
}
