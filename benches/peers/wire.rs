//! The load's TDS messages, written from [MS-TDS] without sqlhop's codec, so that the counts in
//! the capture are checked against something independent.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

pub const BATCH: u8 = 0x01;
pub const RPC: u8 = 0x03;
pub const RESPONSE: u8 = 0x04;
pub const LOGIN7: u8 = 0x10;
pub const PRELOGIN: u8 = 0x12;

/// What SqlClient and JDBC ask for.
const PACKET_SIZE: usize = 8000;
const HEADER: usize = 8;
const END_OF_MESSAGE: u8 = 0x01;
const ENCRYPTION_NOT_SUPPORTED: u8 = 2;
const TDS_7_4: u32 = 0x7400_0004;
const LATIN1: [u8; 5] = [0x09, 0x04, 0xD0, 0x00, 0x34];
const DONE: u8 = 0xFD;
const DONE_PROC: u8 = 0xFE;
const DONE_IN_PROC: u8 = 0xFF;
const DONE_MORE: u16 = 0x01;
const DONE_COUNT: u16 = 0x10;

/// A canned result of one column.
#[derive(Clone, Copy, PartialEq)]
pub struct Table {
    /// 4 is a nullable `int`; anything else is a `varbinary` of that length.
    pub width: u16,
    pub rows: u32,
}

impl Table {
    pub const WIDE_5MB: Self = Self { width: 8000, rows: 625 };
    pub const WIDE_32MB: Self = Self { width: 8000, rows: 4000 };
    pub const WIDE_256MB: Self = Self { width: 8000, rows: 32_000 };
    pub const NARROW_30MB: Self = Self { width: 4, rows: 5_000_000 };
    pub const ALL: [Self; 4] =
        [Self::WIDE_5MB, Self::WIDE_32MB, Self::WIDE_256MB, Self::NARROW_30MB];

    pub fn query(self) -> Vec<u8> {
        let text = format!("SELECT TOP {} v FROM values_of_{}_bytes", self.rows, self.width);
        packets(BATCH, &[all_headers(), utf16(&text)].concat())
    }

    pub fn response(self) -> Vec<u8> {
        let mut body = self.tokens();
        body.extend(done(DONE, DONE_COUNT, self.rows));
        packets(RESPONSE, &body)
    }

    /// COLMETADATA and the rows (2.2.7.4, 2.2.7.20).
    fn tokens(self) -> Vec<u8> {
        let mut out = vec![0x81, 1, 0, 0, 0, 0, 0, 1, 0];
        if self.width == 4 {
            out.extend([0x26, 4]);
        } else {
            out.push(0xA5);
            out.extend(self.width.to_le_bytes());
        }
        out.extend(b_varchar("v"));
        for row in 0..self.rows {
            out.push(0xD1);
            if self.width == 4 {
                out.push(4);
                out.extend(row.to_le_bytes());
            } else {
                out.extend(self.width.to_le_bytes());
                out.resize(out.len() + usize::from(self.width), row as u8);
            }
        }
        out
    }
}

/// The same in both directions (2.2.6.5). Under TDS 8.0 the encryption option is ignored.
pub fn prelogin(kind: u8) -> Vec<u8> {
    let options = [0, 0, 11, 0, 6, 1, 0, 17, 0, 1, 0xFF];
    packets(kind, &[&options[..], &[16, 0, 0, 0, 0, 0], &[ENCRYPTION_NOT_SUPPORTED]].concat())
}

/// 2.2.6.4
pub fn login() -> Vec<u8> {
    const FIXED: usize = 94;
    let mut out = vec![0; 36];
    out[4..8].copy_from_slice(&TDS_7_4.to_le_bytes());
    out[8..12].copy_from_slice(&(PACKET_SIZE as u32).to_le_bytes());
    let mut data = Vec::new();
    let mut field = |out: &mut Vec<u8>, text: &str| {
        out.extend(((FIXED + data.len()) as u16).to_le_bytes());
        out.extend((text.len() as u16).to_le_bytes());
        data.extend(utf16(text));
    };
    // Host, user, password, application, server, extension, library, language, database.
    for text in ["bench", "bench", "", "peers", "127.0.0.1", "", "raw", "", "bench"] {
        field(&mut out, text);
    }
    out.extend([0; 6]);
    // SSPI, file to attach, new password.
    for _ in 0..3 {
        field(&mut out, "");
    }
    out.resize(FIXED, 0);
    out.extend(data);
    let length = out.len() as u32;
    out[..4].copy_from_slice(&length.to_le_bytes());
    packets(LOGIN7, &out)
}

/// LOGINACK, the packet size's ENVCHANGE and DONE.
pub fn login_response() -> Vec<u8> {
    let token =
        |id: u8, body: Vec<u8>| [&[id][..], &(body.len() as u16).to_le_bytes(), &body].concat();
    let ack =
        [&[1][..], &TDS_7_4.to_be_bytes(), &b_varchar("canned responses"), &[16, 0, 0, 0]].concat();
    let size = [vec![4], b_varchar(&PACKET_SIZE.to_string()), b_varchar("4096")].concat();
    packets(RESPONSE, &[token(0xAD, ack), token(0xE3, size), done(DONE, 0, 0)].concat())
}

/// A call of `sp_executesql`, as drivers send a query with a parameter. Its last four bytes are
/// the parameter's value.
pub fn lookup() -> Vec<u8> {
    let mut out = all_headers();
    out.extend([0xFF, 0xFF, 10, 0, 0, 0]);
    for text in ["SELECT quantity FROM dbo.order_lines WHERE id = @id", "@id int"] {
        out.extend([0, 0, 0xE7, 0x40, 0x1F]);
        out.extend(LATIN1);
        out.extend((text.len() as u16 * 2).to_le_bytes());
        out.extend(utf16(text));
    }
    out.extend(b_varchar("@id"));
    out.extend([0, 0x26, 4, 4, 0, 0, 0, 0]);
    packets(RPC, &out)
}

/// One row, and the end of a procedure call.
pub fn lookup_response() -> Vec<u8> {
    let mut out = Table { width: 4, rows: 1 }.tokens();
    out.extend(done(DONE_IN_PROC, DONE_MORE | DONE_COUNT, 1));
    out.extend([0x79, 0, 0, 0, 0]);
    out.extend(done(DONE_PROC, 0, 0));
    packets(RESPONSE, &out)
}

/// Reads one message through `buffer` and returns its size with headers. A message that fits is
/// left in the buffer. The load never pipelines, so no byte of the next message can be waiting.
pub async fn read_message(
    stream: &mut (impl AsyncRead + Unpin),
    buffer: &mut [u8],
) -> io::Result<usize> {
    let (mut dropped, mut filled, mut next_header, mut last) = (0, 0, 0, false);
    while !last || filled < next_header {
        if filled > buffer.len() / 2 {
            let keep_from = next_header.min(filled);
            buffer.copy_within(keep_from..filled, 0);
            dropped += keep_from;
            filled -= keep_from;
            next_header -= keep_from;
        }
        match stream.read(&mut buffer[filled..]).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => filled += count,
        }
        while !last && next_header + HEADER <= filled {
            let header = &buffer[next_header..];
            let length = usize::from(u16::from_be_bytes([header[2], header[3]]));
            if !(HEADER..=PACKET_SIZE).contains(&length) {
                return Err(io::Error::other("a damaged packet header arrived"));
            }
            last = header[1] & END_OF_MESSAGE != 0;
            next_header += length;
        }
    }
    Ok(dropped + filled)
}

fn packets(kind: u8, body: &[u8]) -> Vec<u8> {
    let chunks = body.chunks(PACKET_SIZE - HEADER);
    let count = chunks.len();
    let mut out = Vec::with_capacity(body.len() + count * HEADER);
    for (number, chunk) in (1..).zip(chunks) {
        out.extend([kind, if number == count { END_OF_MESSAGE } else { 0 }]);
        out.extend(((HEADER + chunk.len()) as u16).to_be_bytes());
        out.extend([0, 0, number as u8, 0]);
        out.extend_from_slice(chunk);
    }
    out
}

/// Autocommit, with one request outstanding (2.2.5.3).
fn all_headers() -> Vec<u8> {
    [&[22, 0, 0, 0, 18, 0, 0, 0, 2, 0][..], &[0; 8], &[1, 0, 0, 0]].concat()
}

fn done(token: u8, status: u16, rows: u32) -> Vec<u8> {
    let command = if rows > 0 { 0xC1 } else { 0 };
    [&[token][..], &status.to_le_bytes(), &[command, 0], &u64::from(rows).to_le_bytes()].concat()
}

fn b_varchar(text: &str) -> Vec<u8> {
    [vec![text.len() as u8], utf16(text)].concat()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}
