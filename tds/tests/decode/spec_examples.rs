//! The messages of [MS-TDS] section 4. They are Microsoft's, so they are not in this repository.

use std::io::Write;
use std::path::Path;

use sqlhop_tds::login7::{Login7, with_server_name};
use sqlhop_tds::packet::{PacketType, read_message};
use sqlhop_tds::prelogin::Prelogin;
use sqlhop_tds::request::{Batch, Rpc, Transaction};
use sqlhop_tds::table::Table;
use sqlhop_tds::token::{Decoder, Token};
use sqlhop_tds::{Dialect, Error};

fn describe(wire: &[u8]) -> Result<String, Error> {
    let (header, payload, _) = read_message(wire)?;
    let dialect = Dialect::default();
    Ok(match header.kind {
        PacketType::PRELOGIN => format!("{} options", Prelogin::parse(&payload)?.0.len()),
        PacketType::LOGIN7 => {
            let login = Login7::parse(&payload)?;
            let renamed = Login7::parse(&with_server_name(&payload, "other")?)?;
            assert!(renamed == Login7 { server: "other".into(), ..login.clone() });
            format!("login with {} features", login.features.len())
        }
        PacketType::BATCH => Batch::parse(&payload, dialect)?.text.to_string().trim().into(),
        PacketType::RPC => {
            let call = Rpc::parse(&payload, dialect)?.calls()?.remove(0);
            format!("{}({:?})", call.name(), call.params[0].table)
        }
        PacketType::TRANSACTION => format!("{:?}", Transaction::parse(&payload, dialect)?.op),
        PacketType::BULK => format!("{:?}", Table::parse_bulk(&payload, dialect)?),
        PacketType::RESPONSE => {
            let (mut decoder, mut tokens, mut rows) = (Decoder::new(dialect), 0, 0);
            decoder.feed(&payload, |token| {
                (tokens, rows) = (tokens + 1, rows + u32::from(token == Token::Row))
            })?;
            decoder.end_message()?;
            format!("{tokens} tokens, {rows} rows")
        }
        _ => format!("{} bytes", payload.len()),
    })
}

#[test]
fn the_specifications_examples_decode() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/captures/spec-examples");
    let Ok(files) = folder.read_dir() else {
        return writeln!(
            std::io::stderr(),
            "skipped: ../shared/captures/spec-examples is not there"
        )
        .unwrap();
    };
    let mut seen: Vec<(u32, String)> = files
        .map(|file| {
            let file = file.unwrap();
            let number = file
                .file_name()
                .to_str()
                .unwrap()
                .split(['.', '-'])
                .nth(1)
                .unwrap()
                .parse()
                .unwrap();
            (
                number,
                describe(&std::fs::read(file.path()).unwrap()).unwrap_or_else(|_| "error".into()),
            )
        })
        .collect();
    seen.sort();
    let seen: Vec<_> = seen.iter().map(|(number, what)| format!("4.{number} {what}")).collect();
    assert_eq!(seen, EXPECTED);
}

/// 4.17 is a byte longer than its header says, and 4.19 is a sequence, not a message.
const EXPECTED: [&str; 20] = [
    "4.1 5 options",
    "4.2 login with 0 features",
    "4.3 login with 1 features",
    "4.4 8 tokens, 0 rows",
    "4.5 9 tokens, 0 rows",
    "4.6 select 'foo' as 'bar'",
    "4.7 3 tokens, 1 rows",
    "4.8 foo3(None)",
    "4.9 3 tokens, 0 rows",
    "4.10 0 bytes",
    "4.11 86 bytes",
    "4.12 <1 rows of 1 columns>",
    "4.13 Distributed(22)",
    "4.14 foo(Some(<1 rows of 1 columns>))",
    "4.15 12 tokens, 10 rows",
    "4.16 login with 1 features",
    "4.17 error",
    "4.18 3 tokens, 0 rows",
    "4.20 login with 4 features",
    "4.21 26 tokens, 0 rows",
];
