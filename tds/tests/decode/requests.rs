use proptest::prelude::*;
use sqlhop_tds::request::{Batch, Headers, Proc, Rpc, Transaction, TransactionOp, write};
use sqlhop_tds::table::Table;
use sqlhop_tds::{Dialect, Error, Version};

use crate::{bytes, seeded};

const HEADERS: &str = "16000000 12000000 0200 0700000000000000 01000000";

fn many_calls() -> Vec<u8> {
    bytes(&format!(
        "{HEADERS} FFFF 0D00 0000  b'' 01 26 04 00  b'' 00 E7 0200 0904D00034 FFFF
         b'' 00 E7 FFFF 0904D00034 FEFFFFFFFFFFFFFF 03000000 670000 00000000
         FE us'[sys].SP_EXECUTE' 0000 b'' 00 38 FFFFFFFF
         FF us'load' 0000 b'@t' 00 F3 b'' b'dbo' b'ids' 0300
           00000000 0000 26 04 00  00000000 0002 26 04 00  00000000 0000 63 FEFFFF7F 0904D00034 00
           10 0100 0100 05  11 0300 0300 0200 0100  00
           01 FFFFFFFF 04 01000000  01 02000000 'a' 00  00
           b'@none' 00 F3 b'' b'' b'ids' FFFF 00 00 FF"
    ))
}

#[test]
fn calls_are_found_by_parsing_every_parameter() {
    let message = many_calls();
    let rpc = Rpc::parse(&message, Dialect::default()).unwrap();
    assert_eq!((rpc.headers.descriptor, rpc.headers.descriptor_at), (7, Some(10)));
    let calls = rpc.calls().unwrap();
    let shape: Vec<_> = calls.iter().map(|c| (c.proc, c.params.len(), c.no_execute)).collect();
    assert_eq!(
        shape,
        [(Some(Proc::PrepExec), 3, true), (Some(Proc::Execute), 1, false), (None, 2, false)]
    );
    assert_eq!((calls[0].text().unwrap().as_str(), calls[1].handle(Some(0))), ("g", -1));
    let table = calls[2].params[0].table.as_ref().unwrap();
    let ids: Vec<_> = table.rows().map(|row| row[1].integer()).collect();
    assert_eq!(ids, [Some(1), None]);
}

#[test]
fn vector_and_json_parameters_are_read_as_each_driver_writes_them() {
    const NULL: &str = "FFFFFFFFFFFFFFFF";
    let text = "0200000000000000 02000000 7B7D 00000000";
    for (param, len) in [
        ("F5 0C00 00 0C00 A901010000000000 0000803F".into(), Some(12)),
        ("F5 0C00 01 0C00 A901020001000000 003C 0040".into(), Some(12)),
        ("F5 0C00 01 FFFF".into(), None),
        (format!("F4 {text}"), Some(2)),
        ("F4 FEFFFFFFFFFFFFFF 02000000 7B7D 00000000".into(), Some(2)),
        (format!("F4 FFFF000000000000 FFFF0000 {} 00000000", "20".repeat(0xFFFF)), Some(0xFFFF)),
        (format!("F4 {NULL}"), None),
        (format!("F4 FFFF {text}"), Some(2)),
        (format!("F4 FFFF {NULL}"), None),
    ] {
        for (after, shape) in
            [("", &[1][..]), ("b'' 00 30 05", &[2]), ("FF FFFF 0C00 0000 b'' 00 30 05", &[1, 1])]
        {
            let message = bytes(&format!("{HEADERS} us'p' 0000 b'' 00 {param} {after}"));
            let calls = Rpc::parse(&message, Dialect::default()).unwrap().calls().unwrap();
            let found: Vec<_> = calls.iter().map(|call| call.params.len()).collect();
            assert_eq!(found, shape, "{param:.40} {after}");
            assert_eq!(calls[0].params[0].value.bytes().map(|value| value.len()), len);
        }
    }
}

#[test]
fn a_cut_call_keeps_its_whole_parameters() {
    let message = bytes(&format!(
        "{HEADERS} FFFF 0A00 0000 b'' 00 E7 0200 0904D00034 0200 'a' b'' 00 A5 FFFF 00"
    ));
    let mut rpc = Rpc::parse(&message, Dialect::default()).unwrap();
    assert_eq!(rpc.next().unwrap().text().unwrap(), "a");
    assert!(rpc.next().is_none() && matches!(rpc.error(), Some(Error::Short { .. })));
}

#[test]
fn tds_7_1_has_no_headers_and_another_separator() {
    let message = bytes("us'a' 0000 b'' 00 30 01 80 FFFF 0F00 0000");
    assert!(!Headers::are_present(&message));
    assert_eq!(Rpc::parse(&message, Dialect::of(Version::V7_1)).unwrap().calls().unwrap().len(), 2);
}

#[test]
fn enclave_packages_and_cipher_info_are_passed_over() {
    let dialect = Dialect { column_encryption: 2, ..Dialect::default() };
    let batch = bytes(&format!("{HEADERS} 0200 AABB 'go'"));
    assert_eq!(Batch::parse(&batch, dialect).unwrap().text.to_string(), "go");
    let rpc = bytes(&format!(
        "{HEADERS} us'p' 0000 0000 b'@a' 08 A5 401F 0100 AA 26 04 02 01 01000000 01000000 01000000 0000000000000000 01 b'@b' 00 30 05"
    ));
    assert_eq!(Rpc::parse(&rpc, dialect).unwrap().calls().unwrap()[0].params[1].integer(), Some(5));
}

#[test]
fn a_commit_may_begin_the_next_transaction() {
    let message = bytes(&format!("{HEADERS} 0700 00 01 02 00"));
    let commit = Transaction::parse(&message, Dialect::default()).unwrap();
    assert_eq!((commit.op, commit.begins_next), (TransactionOp::Commit, true));
    assert_eq!(
        write::transaction(Dialect::default(), 7, TransactionOp::Begin),
        bytes(&format!("{HEADERS} 0500 00 00"))
    );
}

#[test]
fn only_a_system_schema_holds_the_well_known_procedures() {
    assert_eq!(Proc::from_name("master..sp_executesql"), Some(Proc::ExecuteSql));
    assert_eq!(Proc::from_name("mine.sp_executesql"), None);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn calls_of_a_damaged_message_stay_inside_it(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let mut message = many_calls();
        damage.iter().for_each(|(at, byte)| *at.get_mut(&mut message) = *byte);
        let _ = (Table::parse_bulk(&message, Dialect::default()), Transaction::parse(&message, Dialect::default()));
        for call in Rpc::parse(&message, Dialect::default()).into_iter().flatten() {
            prop_assert!(call.range.end <= message.len());
            prop_assert!(call.params.iter().all(|p| p.value_range.end <= call.range.end));
        }
    }
}
