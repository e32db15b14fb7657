//! Builds request payloads, without packet headers.

use super::headers::TRANSACTION_DESCRIPTOR;
use super::rpc::{BY_ID, OUTPUT};
use super::{Proc, TransactionOp};
use crate::types::{TypeInfo, id};
use crate::utf16::put_us_varchar;
use crate::{Dialect, put_utf16};

/// Latin1_General_CI_AS. UTF-16 text is not converted by it.
pub(super) const COLLATION: [u8; 5] = [0x09, 0x04, 0xD0, 0x00, 0x34];

/// Starts a request: ALL_HEADERS, where the dialect has them.
pub fn headers(dialect: Dialect, descriptor: u64) -> Vec<u8> {
    let mut out = Vec::new();
    if dialect.version.is_wide() {
        out.extend([22u32, 18].iter().flat_map(|len| len.to_le_bytes()));
        out.extend(TRANSACTION_DESCRIPTOR.to_le_bytes());
        out.extend(descriptor.to_le_bytes());
        out.extend(1u32.to_le_bytes());
    }
    out
}

/// An SQL batch, inside the transaction that `descriptor` names, or none if it is 0.
pub fn batch(dialect: Dialect, descriptor: u64, text: &str) -> Vec<u8> {
    let mut out = headers(dialect, descriptor);
    no_enclave_package(&mut out, dialect);
    put_utf16(&mut out, text);
    out
}

/// An unnamed transaction request, at the session's isolation level.
pub fn transaction(dialect: Dialect, descriptor: u64, op: TransactionOp) -> Vec<u8> {
    let mut out = headers(dialect, descriptor);
    let number = match op {
        TransactionOp::Begin => 5,
        TransactionOp::Commit => 7,
        TransactionOp::Rollback => 8,
        TransactionOp::Save => 9,
        TransactionOp::Distributed(number) => number,
    };
    out.extend(number.to_le_bytes());
    out.extend([0, 0]);
    out
}

/// Starts a call. Its parameters follow, then [`super::Rpc::separator`] if another call does.
pub fn call(out: &mut Vec<u8>, dialect: Dialect, proc: Proc) {
    out.extend([BY_ID, proc as u16, 0].iter().flat_map(|word| word.to_le_bytes()));
    no_enclave_package(out, dialect);
}

/// As [`call`], for a procedure that has no number.
pub fn named_call(out: &mut Vec<u8>, dialect: Dialect, name: &str) {
    put_us_varchar(out, name, BY_ID - 1);
    out.extend([0, 0]);
    no_enclave_package(out, dialect);
}

/// An unnamed `int` parameter.
pub fn int_param(out: &mut Vec<u8>, value: Option<i32>, output: bool) {
    out.extend([0, if output { OUTPUT } else { 0 }, id::INTN, 4]);
    out.push(if value.is_some() { 4 } else { 0 });
    out.extend(value.iter().flat_map(|v| v.to_le_bytes()));
}

/// An unnamed `ntext` parameter, which every version takes for a statement.
pub fn text_param(out: &mut Vec<u8>, text: &str) {
    let len = (text.encode_utf16().count() * 2) as u32;
    out.extend([0, 0, id::NTEXT]);
    out.extend(len.to_le_bytes());
    out.extend(COLLATION);
    out.extend(len.to_le_bytes());
    put_utf16(out, text);
}

/// The type and the value of a parameter that had `old` as its type, and now holds `bytes`. The
/// type grows if it must. It is for the numeric types, `uniqueidentifier`, and text and binary
/// values under 8,000 bytes.
pub fn retyped_value(out: &mut Vec<u8>, old: &TypeInfo, bytes: &[u8]) {
    const MAX_PRECISION: u8 = 38;
    const MAX_SHORT: u16 = 8000;
    let len = bytes.len() as u8;
    match old.id {
        _ if old.is_integer() => out.extend([id::INTN, len, len]),
        id::FLOAT | id::REAL | id::FLOATN => out.extend([id::FLOATN, len, len]),
        id::DECIMAL | id::NUMERIC => out.extend([old.id, len, MAX_PRECISION, old.scale, len]),
        id::GUID => out.extend([id::GUID, len, len]),
        _ => {
            let text = old.is_utf16() || old.is_narrow_text();
            let narrow = if text { id::VARCHAR } else { id::VARBINARY };
            out.push(if old.is_utf16() { id::NVARCHAR } else { narrow });
            out.extend(MAX_SHORT.to_le_bytes());
            out.extend(old.collation.iter().filter(|_| text));
            out.extend((bytes.len() as u16).to_le_bytes());
        }
    }
    out.extend(bytes);
}

fn no_enclave_package(out: &mut Vec<u8>, dialect: Dialect) {
    if dialect.has_enclaves() {
        out.extend([0, 0]);
    }
}
