use proptest::prelude::*;
use sqlhop_tds::token::{Decoder, EnvChange, Routing, Token, write};
use sqlhop_tds::{Dialect, Error, Version};

use crate::{bytes, seeded};

const DONE: &str = "FD 1000 C100 0100000000000000";

/// A TYPE_INFO, a value and a NULL for every type.
const TYPES: &[(&str, &str, &str)] = &[
    ("1F", "", ""),
    ("30", "01", "00"),
    ("32", "01", "00"),
    ("34", "0100", "0000"),
    ("38", "D1D1D1D1", "00000000"),
    ("3A", "01000000", "00000000"),
    ("3B", "01000000", "00000000"),
    ("7A", "01000000", "00000000"),
    ("3C", "0100000000000000", "0000000000000000"),
    ("3D", "0100000000000000", "0000000000000000"),
    ("3E", "0100000000000000", "0000000000000000"),
    ("7F", "FDFDFDFDFDFDFDFD", "0000000000000000"),
    ("24 10", "10 00112233445566778899AABBCCDDEEFF", "00"),
    ("26 04", "04 01000000", "00"),
    ("68 01", "01 01", "00"),
    ("6D 04", "04 0000803F", "00"),
    ("6E 04", "04 01000000", "00"),
    ("6F 04", "04 01000100", "00"),
    ("6A 05 09 02", "05 0101000000", "00"),
    ("6C 05 09 02", "05 0101000000", "00"),
    ("37 05 09 02", "05 0101000000", "00"),
    ("3F 05 09 02", "05 0101000000", "00"),
    ("28", "03 010000", "00"),
    ("29 07", "05 0100000000", "00"),
    ("2A 00", "06 010000010000", "00"),
    ("2B 00", "08 0100000100003C00", "00"),
    ("2F 02", "02 6162", "00"),
    ("27 02", "01 61", "00"),
    ("2D 02", "02 6162", "00"),
    ("25 02", "01 61", "00"),
    ("A5 0A00", "0000", "FFFF"),
    ("AD 0200", "0200 0102", "FFFF"),
    ("A7 0A00 0904D00034", "0200 6162", "FFFF"),
    ("AF 0200 0904D00434", "0200 6162", "FFFF"),
    ("E7 0A00 0904D00034", "0400 'ab'", "FFFF"),
    ("EF 0400 0904D00034", "0400 'ab'", "FFFF"),
    ("A5 FFFF", "FEFFFFFFFFFFFFFF 01000000 D1 02000000 FDFD 00000000", "FFFFFFFFFFFFFFFF"),
    ("E7 FFFF 0904D00034", "0000000000000000 00000000", "FFFFFFFFFFFFFFFF"),
    ("F1 00", "0200000000000000 02000000 'a' 00000000", "FFFFFFFFFFFFFFFF"),
    ("F1 01 b'd' b's' us'c'", "0200000000000000 02000000 'a' 00000000", "FFFFFFFFFFFFFFFF"),
    (
        "F0 7C03 b'd' b'sys' b'hierarchyid' us'asm'",
        "0100000000000000 01000000 58 00000000",
        "FFFFFFFFFFFFFFFF",
    ),
    ("F4", "0200000000000000 02000000 7B7D 00000000", "FFFFFFFFFFFFFFFF"),
    ("F5 0C00 00", "0C00 A901010000000000 0000803F", "FFFF"),
    ("62 491F0000", "06000000 3800 01000000", "00000000"),
    ("22 FFFFFF7F 01 us't'", "02 AAAA 0000000000000000 01000000 01", "00"),
    ("23 FFFFFF7F 0904D00034 02 us'dbo' us't'", "01 AA 0000000000000000 01000000 61", "00"),
    ("63 FEFFFF7F 0904D00034 01 us't'", "01 AA 0000000000000000 02000000 'a'", "00"),
];

/// Feeds the message in pieces of these sizes, in turn, and names the tokens.
fn decode(
    decoder: &mut Decoder,
    message: &[u8],
    sizes: &[usize],
) -> (Vec<String>, Result<(), Error>) {
    let (mut names, mut rest) = (Vec::new(), message);
    for &size in sizes.iter().cycle() {
        let Some(piece) = rest.split_off(..size.min(rest.len())).filter(|p| !p.is_empty()) else {
            break;
        };
        let _ = decoder.feed(piece, |token| names.push(format!("{token:?}")));
    }
    (names, decoder.end_message())
}

/// The tokens, cut to their names, which must be the same whole and byte by byte.
fn names(dialect: Dialect, script: &str) -> String {
    let message = bytes(script);
    let whole = decode(&mut Decoder::new(dialect), &message, &[usize::MAX]);
    assert_eq!(whole, decode(&mut Decoder::new(dialect), &message, &[1]));
    assert_eq!(whole.1, Ok(()), "{script}");
    let name =
        |token: &String| token.chars().take_while(char::is_ascii_alphabetic).collect::<String>();
    whole.0.iter().map(name).collect::<Vec<_>>().join(" ")
}

/// Each row is whether it is an NBCROW, and which columns are NULL.
fn result(columns: &[usize], rows: &[(bool, u64)]) -> String {
    let mut script = format!("81 {:02X}00", columns.len());
    columns.iter().for_each(|&c| script += &format!(" 00000000 0100 {} b'c'", TYPES[c].0));
    for &(compressed, nulls) in rows {
        script += if compressed { " D2" } else { " D1" };
        let bitmap = nulls.to_le_bytes().into_iter().take(if compressed {
            columns.len().div_ceil(8)
        } else {
            0
        });
        bitmap.for_each(|byte| script += &format!(" {byte:02X}"));
        for (index, &c) in columns.iter().enumerate() {
            match (nulls >> index & 1 != 0, compressed) {
                (false, _) => script += &format!(" {}", TYPES[c].1),
                (true, false) => script += &format!(" {}", TYPES[c].2),
                (true, true) => {}
            }
        }
    }
    format!("{script} {DONE}")
}

#[test]
fn every_type_is_skipped_as_a_value_and_as_null() {
    for column in 0..TYPES.len() {
        let script = result(&[column], &[(false, 0), (false, 1), (true, 0), (true, 1)]);
        assert_eq!(names(Dialect::default(), &script), "Columns Row Row Row Row Done");
    }
}

#[test]
fn the_rarer_tokens_keep_the_decoder_in_step() {
    let script = format!(
        "81 0100 00000000 0000 38 b'a'  A4 0200 0000  A5 0300 010000  A9 0200 0100
         88 0100 0700 01 0100 4D 0100 00000000 0000 26 08 b'sum'  D1 01000000  D3 0700 08 0100000000000000
         78 00000000  E4 03000000 FDFDFD  E3 0100 0F 02000000 AABB 00  ED 0100 00  EE 01000000 00
         79 07000000  AC 0100 b'@x' 01 00000000 0000 A5 FFFF 0100000000000000 01000000 FF 00000000
         81 FFFF D1 02000000 {DONE}"
    );
    assert_eq!(
        names(Dialect::default(), &script),
        "Columns Other Other Other Other Row Row Other Other EnvChange Other Other ReturnStatus ReturnValue Columns Row Done"
    );
}

#[test]
fn acknowledged_features_change_what_follows() {
    let script = format!(
        "AE 04 01000000 01 09 01000000 02 FF
         81 0100 0100 01000000 01000000 01000000 0000000000000000 01 0100 AA b'store' us'path' b'RSA'
         00000000 0008 A5 4100 0000 00000000 26 04 02 01 01 b'secret'
         A3 0100 b'label' b'id' 0100 b'type' b'id' 0A000000 0100 0100 0000 0000 0A000000
         D1 0100 AA
         AC 0000 b'' 01 00000000 0008 A5 4100 00000000 26 04 00 b'own' 01 01 0100 AA {DONE}"
    );
    assert_eq!(
        names(Dialect::default(), &script),
        "FeatureAck FeatureAck Columns Other Row ReturnValue Done"
    );
    let unranked = Dialect { data_classification: 1, ..Dialect::default() };
    assert_eq!(names(unranked, &format!("A3 0000 0000 0100 0100 0000 0000 {DONE}")), "Other Done");
}

#[test]
fn without_the_login_each_token_shows_which_features_it_uses() {
    let unseen = Dialect::of(Version::UNSEEN);
    // Every type under flags that could pass for a type, with and without an empty table of keys.
    for (info, value, _) in TYPES.iter().filter(|(info, ..)| *info != "1F") {
        for (keys, flags) in
            ["", "0000"].into_iter().flat_map(|k| ["00", "09", "21", "23"].map(|f| (k, f)))
        {
            let script = format!("81 0100 {keys} 00000000 {flags}00 {info} b'c' D1 {value} {DONE}");
            assert_eq!(names(unseen, &script), "Columns Row Done", "{script}");
        }
    }
    for rank in ["", "0A000000"] {
        let classified = format!("A3 0000 0000 {rank} 0100 0100 0000 0000 {rank}");
        let script = format!("81 0100 00000000 0900 38 b'c' {classified} D1 01000000 {DONE}");
        assert_eq!(names(unseen, &script), "Columns Other Row Done");
    }
}

#[test]
fn tds_7_1_has_narrow_fields() {
    let script = "81 0100 0000 0000 22 FFFFFF7F us't' b'c' D1 00 AC 0000 b'' 01 0000 0000 26 04 04 07000000 FD 1000 C100 01000000";
    assert_eq!(names(Dialect::of(Version::V7_1), script), "Columns Row ReturnValue Done");
}

#[test]
fn routing_is_read_as_the_specification_lays_it_out() {
    for (script, database) in [
        ("E3 0C00 14 0700 00 9905 us'a' 0000", None),
        ("E3 1000 15 0B00 00 9905 us'a' us'd' 0000", Some("d")),
    ] {
        let (message, mut written, mut seen) = (bytes(script), Vec::new(), 0);
        let routing =
            Routing { server: "a".into(), port: 1433, database: database.map(Into::into) };
        write::routing(&mut written, &routing);
        assert_eq!(written, message);
        let expected = Token::EnvChange(EnvChange::Routing(routing), 0..message.len() as u64);
        Decoder::default().feed(&message, |token| seen += u32::from(token == expected)).unwrap();
        assert_eq!(seen, 1);
    }
}

#[test]
fn after_an_unknown_token_the_next_message_decodes() {
    let mut decoder = Decoder::default();
    let (tokens, end) = decode(&mut decoder, &bytes(&format!("{DONE} 42 {DONE}")), &[3]);
    assert_eq!((tokens.len(), end), (1, Err(Error::UnknownToken { token: 0x42, offset: 13 })));
    assert_eq!(decode(&mut decoder, &bytes(DONE), &[3]).1, Ok(()));
}

#[test]
fn a_10_gb_value_streams_and_a_huge_token_is_refused() {
    let (mut decoder, mut rows) = (Decoder::default(), 0);
    let mut feed =
        |input: &[u8]| decoder.feed(input, |token| rows += u32::from(token == Token::Row)).unwrap();
    feed(&bytes("81 0100 00000000 0000 A5 FFFF b'c' D1 FEFFFFFFFFFFFFFF"));
    let chunk = [&(1u32 << 20).to_le_bytes()[..], &vec![0xD1; 1 << 20]].concat();
    (0..10_240).for_each(|_| feed(&chunk));
    feed(&[0; 4]);
    assert_eq!((rows, decoder.end_message()), (1, Ok(())));
    assert!(matches!(decoder.feed(&bytes("AE 01 FFFFFF7F"), |_| {}), Err(Error::TooLarge { .. })));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_run_of_like_rows_ends_at_the_first_that_differs(
        columns in prop::collection::vec(0..TYPES.len(), 1..5),
        runs in prop::collection::vec((any::<(bool, u64)>(), 1..120usize), 1..4),
        damage in prop::option::of(any::<(prop::sample::Index, u8)>()),
    ) {
        let rows: Vec<_> = runs.iter().flat_map(|&(row, count)| vec![row; count]).collect();
        let mut message = bytes(&result(&columns, &rows));
        if let Some((at, byte)) = damage {
            *at.get_mut(&mut message) = byte;
        }
        let tokens = |size| decode(&mut Decoder::default(), &message, &[size]).0;
        prop_assert_eq!(tokens(usize::MAX), tokens(1));
    }

    #[test]
    fn any_split_gives_the_same_tokens(
        columns in prop::collection::vec(0..TYPES.len(), 1..20),
        rows in prop::collection::vec(any::<(bool, u64)>(), 0..6),
        sizes in prop::collection::vec(1..60usize, 1..8),
        damage in prop::option::of(any::<(prop::sample::Index, u8)>()),
    ) {
        let mut message = bytes(&result(&columns, &rows));
        if let Some((at, byte)) = damage {
            *at.get_mut(&mut message) = byte;
        }
        let whole = decode(&mut Decoder::default(), &message, &[usize::MAX]);
        prop_assert!(damage.is_some() || whole.0.len() == rows.len() + 2 && whole.1.is_ok());
        prop_assert_eq!(whole, decode(&mut Decoder::default(), &message, &sizes));
    }
}
