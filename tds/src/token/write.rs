//! Appends tokens to a response's payload.

use super::env_change::{ENHANCED_ROUTING, ROUTING};
use super::{Done, Routing, id};
use crate::Version;
use crate::utf16::{put_b_varchar, put_us_varchar};

/// SQL Server cuts its messages here too.
const MAX_MESSAGE_CHARS: u16 = 2047;
const MAX_NAME_CHARS: u16 = 1024;

/// DONE, DONEPROC or DONEINPROC.
pub fn done(out: &mut Vec<u8>, version: Version, done: Done) {
    out.push(done.token);
    out.extend(done.status.to_le_bytes());
    out.extend(done.command.to_le_bytes());
    out.extend(&done.count.to_le_bytes()[..if version.is_wide() { 8 } else { 4 }]);
}

/// An ERROR if `class` is over 10, and an INFO otherwise.
pub fn message(
    out: &mut Vec<u8>,
    version: Version,
    number: i32,
    class: u8,
    text: &str,
    server: &str,
) {
    sized(out, if class > 10 { id::ERROR } else { id::INFO }, |out| {
        out.extend(number.to_le_bytes());
        out.extend([1, class]);
        put_us_varchar(out, text, MAX_MESSAGE_CHARS);
        put_b_varchar(out, server);
        put_b_varchar(out, "");
        out.extend(&1u32.to_le_bytes()[..if version.is_wide() { 4 } else { 2 }]);
    });
}

/// LOGINACK.
pub fn login_ack(out: &mut Vec<u8>, version: Version, program: &str, program_version: [u8; 4]) {
    const T_SQL: u8 = 1;
    sized(out, id::LOGINACK, |out| {
        out.push(T_SQL);
        out.extend(version.0.to_be_bytes());
        put_b_varchar(out, program);
        out.extend(program_version);
    });
}

/// FEATUREEXTACK, from ids and their data.
pub fn feature_acks(out: &mut Vec<u8>, features: &[(u8, Vec<u8>)]) {
    out.push(id::FEATUREEXTACK);
    crate::login7::put_features(out, features);
}

/// An ENVCHANGE whose values are text: 1 is the database, 2 the language, 4 the packet size.
pub fn env_text(out: &mut Vec<u8>, kind: u8, new: &str, old: &str) {
    sized(out, id::ENVCHANGE, |out| {
        out.push(kind);
        put_b_varchar(out, new);
        put_b_varchar(out, old);
    });
}

/// An ENVCHANGE whose values are at most 255 bytes: 7 is the collation, 8 to 10 are begin, commit
/// and rollback, 18 acknowledges a reset.
pub fn env_bytes(out: &mut Vec<u8>, kind: u8, new: &[u8], old: &[u8]) {
    sized(out, id::ENVCHANGE, |out| {
        out.push(kind);
        for value in [new, old] {
            out.push(value.len() as u8);
            out.extend(value);
        }
    });
}

/// The ENVCHANGE that redirects a login: enhanced, if it names a database.
pub fn routing(out: &mut Vec<u8>, routing: &Routing) {
    const TCP: u8 = 0;
    sized(out, id::ENVCHANGE, |out| {
        sized(out, if routing.database.is_some() { ENHANCED_ROUTING } else { ROUTING }, |out| {
            out.push(TCP);
            out.extend(routing.port.to_le_bytes());
            for name in std::iter::once(&routing.server).chain(&routing.database) {
                put_us_varchar(out, name, MAX_NAME_CHARS);
            }
        });
        out.extend([0, 0]);
    });
}

/// An `int` output parameter, such as a handle.
pub fn return_int(
    out: &mut Vec<u8>,
    version: Version,
    ordinal: u16,
    name: &str,
    value: Option<i32>,
) {
    const OUTPUT_PARAMETER: u8 = 1;
    out.push(id::RETURNVALUE);
    out.extend(ordinal.to_le_bytes());
    put_b_varchar(out, name);
    out.push(OUTPUT_PARAMETER);
    out.extend(&[0; 6][..if version.is_wide() { 6 } else { 4 }]);
    out.extend([crate::types::id::INTN, 4, if value.is_some() { 4 } else { 0 }]);
    out.extend(value.iter().flat_map(|v| v.to_le_bytes()));
}

/// A byte, then a 2-byte length, then what `body` appends.
fn sized(out: &mut Vec<u8>, first: u8, body: impl FnOnce(&mut Vec<u8>)) {
    out.extend([first, 0, 0]);
    let start = out.len();
    body(out);
    let len = (out.len() - start) as u16;
    out[start - 2..start].copy_from_slice(&len.to_le_bytes());
}
