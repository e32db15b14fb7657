//! Real captures give the counts that an independent splitter found in them.

use std::path::Path;

use serde_json::{Value, json};
use sqlhop_capture::record::{
    Direction, Encryption, Exchange, Fidelity, Login, Record, RequestKind, Reset,
};

use crate::{Imported, drivers, expected, import, support};

fn counts(imported: &Imported) -> Value {
    let logins: Vec<&Login> = (imported.records.iter())
        .filter_map(|record| if let Record::Login(login) = record { Some(&**login) } else { None })
        .collect();
    let sum = |of: &dyn Fn(&Exchange) -> u64| imported.exchanges().map(of).sum::<u64>();
    let of_kind = |kind| sum(&|e| u64::from(e.kind == kind));
    let of_every_login = |of: &dyn Fn(&Login) -> Value| {
        let mut values: Vec<Value> = logins.iter().map(|login| of(login)).collect();
        values.dedup();
        if values.len() == 1 { values.remove(0) } else { values.into() }
    };
    json!({
        "connections": imported.records.iter().filter(|r| matches!(r, Record::Opened(_))).count(),
        "requests": sum(&|e| e.kind.is_request().into()),
        "requests_by_type": {
            "batch": of_kind(RequestKind::Batch),
            "rpc": of_kind(RequestKind::Rpc),
            "transaction": of_kind(RequestKind::Transaction),
            "bulk": of_kind(RequestKind::Bulk),
        },
        "attentions": sum(&|e| e.attentions.max((e.kind == RequestKind::Attention).into()).into()),
        "rpc_calls": sum(&|e| if e.kind == RequestKind::Rpc { e.calls.len() as u64 } else { 0 }),
        "rows": sum(&|e| e.rows),
        "error_tokens": sum(&|e| e.errors.into())
            + logins.iter().map(|login| u64::from(login.errors)).sum::<u64>(),
        "reset_connection_requests": sum(&|e| u64::from(e.reset != Reset::No)),
        "encryption": of_every_login(&|login| match login.encryption {
            Encryption::None => json!("none"),
            Encryption::LoginOnly => json!("login-only"),
            Encryption::Full => json!("full"),
            Encryption::Strict => json!("strict"),
            Encryption::Unknown => json!("unknown"),
        }),
        "login_round_trips": of_every_login(&|login| {
            json!(1 + login.flights.iter().filter(|f| f.direction == Direction::ToClient).count())
        }),
    })
}

/// Gives how many figures were compared.
fn check_folder(folder: &Path) -> usize {
    let (mut compared, mut wrong) = (0, Vec::new());
    for (name, expected) in expected(folder) {
        let imported = import(std::fs::read(folder.join(&name)).unwrap());
        for (key, found) in counts(&imported).as_object().unwrap() {
            if !expected[key].is_null() {
                compared += 1;
                if *found != expected[key] {
                    wrong.push(format!("{name}: {key} is {found}, not {}", expected[key]));
                }
            }
        }
        let undecoded = Fidelity::REQUEST_UNDECODED | Fidelity::RESPONSE_UNDECODED;
        let lacking = imported.exchanges().filter(|e| e.fidelity.has(undecoded)).count();
        if lacking > 0 && !expected["rows"].is_null() {
            wrong.push(format!("{name}: {lacking} exchanges were not decoded"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    compared
}

#[test]
fn driver_captures() {
    assert_eq!(check_folder(&drivers()), 204);
}

#[test]
fn stand_in_captures() {
    assert!(check_folder(&drivers().with_file_name("stand-in")) > 0);
}

#[test]
fn captures_of_sql_server() {
    let Some(folder) = support::shared("captures/public") else { return };
    assert!(check_folder(&folder) > 0);
}
