//! A capture file through the reader.
//!
//! The input is a series of sections, each a two-byte length and that many bytes. A section is
//! compressed and checksummed as a chunk, so that mutations reach the record decoder; with the
//! length's top bit set, it goes into the file as it is.

use sqlhop_capture::file::{MAGIC, Reader, VERSION, frame_chunk};

const RAW: u16 = 0x8000;

pub fn run(mut sections: &[u8]) {
    let mut file = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
    while let Some((&head, rest)) = sections.split_first_chunk() {
        let head = u16::from_le_bytes(head);
        let bytes;
        (bytes, sections) = rest.split_at(rest.len().min((head & !RAW).into()));
        file.extend(if head & RAW == 0 { frame_chunk(bytes).unwrap() } else { bytes.to_vec() });
    }
    let folder = tempfile::tempdir().unwrap();
    let paths = [folder.path().join("input.hop")];
    std::fs::write(&paths[0], file).unwrap();

    let Ok(mut reader) = Reader::open(&paths) else { return };
    let mut opened = std::collections::HashSet::new();
    for record in &mut reader {
        let is_opening = matches!(record, sqlhop_capture::record::Record::Opened(_));
        if let Some(conn) = record.conn() {
            assert!(is_opening || opened.contains(&conn), "no opening before {record:?}");
            opened.insert(conn);
        }
    }
    assert!(reader.losses().iter().all(|loss| !loss.to_string().is_empty()));
}
