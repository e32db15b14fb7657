//! `v1.hop` was written by the first release. It is never written again: a change that breaks
//! these tests breaks users' stored captures.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;
use sqlhop_capture::file::Reader;
use sqlhop_capture::record::Record;

use crate::support::folder::Folder;

fn data(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/data/format").join(name)
}

/// Later releases may add keys.
fn assert_holds(found: &Value, expected: &Value, at: &str) {
    match (found, expected) {
        (_, Value::Object(keys)) => {
            keys.iter().for_each(|(key, value)| assert_holds(&found[key], value, key))
        }
        (Value::Array(found), Value::Array(expected)) if found.len() == expected.len() => {
            found
                .iter()
                .zip(expected)
                .for_each(|(found, expected)| assert_holds(found, expected, at));
        }
        _ => assert_eq!(found, expected, "{at}"),
    }
}

#[test]
fn version_1_gives_its_expected_report() {
    let folder = Folder::new();
    folder.write("v1.hop", std::fs::read(data("v1.hop")).unwrap());
    let expected = serde_json::from_slice(&std::fs::read(data("v1.json")).unwrap()).unwrap();
    assert_holds(&folder.json("report v1.hop"), &expected, "report");
}

#[test]
fn version_1_opens_whole() {
    let mut reader = Reader::open(&[data("v1.hop")]).unwrap();
    let mut examples = BTreeMap::new();
    for record in reader.by_ref() {
        let text = format!("{record:?}");
        let kind = match &record {
            Record::End(exchange) => format!(
                "End {:?} {:?} {}",
                exchange.calls[0].kind, exchange.outcome, exchange.errors
            ),
            _ => text.split('(').next().unwrap().to_owned(),
        };
        let entry = examples.entry(kind).or_insert((0, String::new()));
        *entry = (entry.0 + 1, text);
    }
    assert_eq!(reader.losses(), []);
    let lines: Vec<_> =
        examples.values().map(|(count, last)| format!("{count}, the last: {last}")).collect();
    insta::assert_snapshot!(lines.join("\n"));
}
