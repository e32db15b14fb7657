//! One message through the codec. The input is laid out like a packet, so that real ones are seeds:
//! its type picks the parser, and the SPID's two bytes pick the dialect and the size of the pieces.

use sqlhop_tds::login7::{self, Login7};
use sqlhop_tds::prelogin::Prelogin;
use sqlhop_tds::request::{Batch, Rpc, Transaction};
use sqlhop_tds::table::Table;
use sqlhop_tds::token::Decoder;
use sqlhop_tds::{Dialect, Error, Version, packet, smp};

pub fn run(data: &[u8]) {
    _ = smp::Header::parse(data).map(|header| header.payload_len());
    _ = packet::read_message(data);
    let Some((&[kind, _, _, _, choice, piece, _, _], payload)) = data.split_first_chunk() else {
        return;
    };
    let dialect = Dialect {
        version: [Version::V7_4, Version::V7_1, Version::V7_2, Version::V8_0]
            [usize::from(choice & 3)],
        column_encryption: (choice >> 2) & 3,
        data_classification: (choice >> 4) & 3,
    };
    let piece = usize::from(piece) + 1;
    _ = match kind {
        0x01 => Batch::parse(payload, dialect).map(|batch| drop(batch.text.to_string())),
        0x03 => rpc(payload, dialect),
        0x07 => bulk(payload, dialect, piece),
        0x0E => Transaction::parse(payload, dialect).map(|_| ()),
        0x10 => login(payload),
        0x12 => Prelogin::parse(payload).map(|prelogin| drop(prelogin.encode())),
        _ => tokens(|| Decoder::new(dialect), payload, piece),
    };
}

/// The tokens must not depend on how the bytes were split.
fn tokens(decoder: impl Fn() -> Decoder, payload: &[u8], piece: usize) -> Result<(), Error> {
    let decode = |piece: usize| {
        let (mut decoder, mut tokens) = (decoder(), Vec::new());
        for bytes in payload.chunks(piece) {
            _ = decoder.feed(bytes, |token| tokens.push(format!("{token:?}")));
        }
        (tokens, decoder.end_message())
    };
    let (whole, split) = (decode(usize::MAX), decode(piece));
    assert_eq!((&whole.0, whole.1.is_ok()), (&split.0, split.1.is_ok()));
    whole.1
}

/// Replay patches a request at these ranges.
fn rpc(payload: &[u8], dialect: Dialect) -> Result<(), Error> {
    for call in Rpc::parse(payload, dialect)? {
        _ = (call.name(), call.text(), call.handle(Some(0)));
        assert!(payload.get(call.range.clone()).is_some());
        for param in &call.params {
            _ = (param.integer(), param.text(), param.value.bytes());
            assert!(call.range.start <= param.range.start && param.range.end <= call.range.end);
            assert!(
                param.range.start <= param.value_range.start
                    && param.value_range.end <= param.range.end
            );
            param.table.as_deref().inspect(|table| walk(table));
        }
    }
    Ok(())
}

fn bulk(payload: &[u8], dialect: Dialect, piece: usize) -> Result<(), Error> {
    _ = tokens(|| Decoder::bulk(dialect), payload, piece);
    Table::parse_bulk(payload, dialect).map(|table| walk(&table))
}

fn walk(table: &Table<'_>) {
    assert_eq!(table.rows().count() as u64, table.row_count);
}

/// The proxy's one edit must leave the other fields as they were, or be refused.
fn login(payload: &[u8]) -> Result<(), Error> {
    let edit = |payload: &[u8]| {
        const NAME: &str = "db.example.com";
        let edited = login7::with_server_name(payload, NAME)?;
        let expected = Login7 { server: NAME.into(), ..Login7::parse(payload)? };
        assert_eq!(Login7::parse(&edited), Ok(expected));
        Ok(())
    };
    // The edit moves FeatureExt's pointer, which a malformed login can lay over any other field.
    // So a login with extensions is judged only once it has been laid out afresh.
    _ = login7::with_server_name(payload, "");
    let login = Login7::parse(payload)?;
    if login.flags & login7::flags::EXTENSION == 0 { edit(payload) } else { edit(&login.encode()?) }
}
