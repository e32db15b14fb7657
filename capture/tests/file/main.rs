//! What is written is read back, and what is lost is stated.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sqlhop_capture::file::*;
use sqlhop_capture::record::*;

const CONN: ConnId = ConnId(3);

fn opening() -> Vec<Record> {
    let link = LinkSettings {
        rtt: 5,
        jitter: 1,
        bandwidth: Some(8),
        window: Some(9),
        slow_start: false,
        loss: LossRate::from_share(0.005),
        idle_timeout: Some(240_000_000_000),
        outage: Some(Outage { from: 5, to: 20_000_000_005 }),
        commit_latency: 2,
        seed: 7,
    };
    let path = sqlhop_capture::record::Path { client_rtt: Some(0), server_rtt: None };
    let login = Login {
        conn: CONN,
        end: 9,
        outcome: LoginOutcome::Accepted,
        options: Some(LoginOptions {
            user: "ünï".into(),
            auth: Auth::Federated,
            ..Default::default()
        }),
        flights: vec![Flight {
            direction: Direction::ToClient,
            bytes: 4,
            start: 2,
            end: 3,
            sent: 9,
        }],
        features: vec![4, 10].into(),
        ..Default::default()
    };
    vec![
        Record::Link(Box::new(LinkChange { source: 0, at: 0, link, swept: true })),
        Record::Opened(Box::new(Opened {
            conn: CONN,
            at: 1,
            client: "[::1]:5".into(),
            path,
            ..Default::default()
        })),
        Record::Login(Box::new(login)),
    ]
}

fn exchange(seq: u64) -> [Record; 3] {
    let at = 100 * (seq + 1);
    let edge = |d| Edge {
        request_start: at + d,
        request_end: at + d,
        response_start: at + 50 - d,
        response_end: at + 60 - d,
    };
    let call = Call {
        kind: CallKind::PrepareExecute,
        pattern: format!("SELECT {seq} FROM t").into(),
        values: seq.wrapping_mul(0x9E37_79B9_7F4A_7C15),
        issued: Handles { prepared: if seq == 0 { -5 } else { 0 }, cursor: 0 },
        usage: (seq == 0)
            .then(|| Box::new(Usage { cpu: Some(0), writes: Some(3), ..Usage::default() })),
        error: Some(ServerError { number: 2627, class: 14, message: "the key is (Smith)".into() }),
        locks: [
            (LockKind::Write, "t", 7),
            (LockKind::Release, "Smith", 8),
            (LockKind::Write, "t", 0),
        ]
        .into_iter()
        .map(|(kind, name, key)| Lock { kind, name: name.into(), key, ..Lock::default() })
        .collect(),
        ..Default::default()
    };
    let (conn, kind) = (CONN, RequestKind::Rpc);
    let end = Exchange {
        conn,
        seq,
        kind,
        client: edge(0),
        server: edge(5),
        stored_bytes: 5,
        calls: vec![call].into(),
        ..Default::default()
    };
    [
        Record::Begin(Begin { conn, seq, at, kind, ..Default::default() }),
        Record::Fragment(Fragment { conn, seq, at, data: "Smith".into() }),
        Record::End(Box::new(end)),
    ]
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes `count` exchanges, ending a chunk after each one's fragment.
    fn write(&self, name: &str, count: u64, options: Options) -> PathBuf {
        let mut writer = Writer::create(&Options { path: self.path(name), ..options }).unwrap();
        for record in opening().into_iter().chain((0..count).flat_map(exchange)) {
            let ends_chunk = matches!(record, Record::Fragment(_));
            writer.write(record);
            if ends_chunk {
                writer.flush();
            }
        }
        writer.finish().unwrap().path
    }
}

fn read(paths: &[&Path]) -> Result<(Vec<Record>, Vec<Loss>), ReadError> {
    let mut reader = Reader::open(&paths.iter().map(PathBuf::from).collect::<Vec<_>>())?;
    Ok((reader.by_ref().collect(), reader.losses().to_vec()))
}

fn ends(records: &[Record]) -> Vec<&Exchange> {
    records.iter().filter_map(|r| if let Record::End(e) = r { Some(&**e) } else { None }).collect()
}

fn all(count: u64) -> Vec<Record> {
    opening().into_iter().chain((0..count).flat_map(exchange)).collect()
}

#[test]
fn records_come_back_as_written_and_in_time_order() {
    let folder = Folder::new();
    let mut records = all(3000);
    records.extend([
        Record::Mark(Mark { at: 400_000, name: "m".into() }),
        Record::Timekeeping(Box::new(Timekeeping {
            at: 400_001,
            deliveries: 1,
            asked: 2,
            late: 3,
            late_p99: 4,
            late_max: 5,
            stalls: Some(Stalls { count: 6, time: 7, longest: 8, longest_from: 9 }),
        })),
        Record::Closed(Closed {
            conn: CONN,
            at: 400_002,
            cause: CloseCause::ServerReset,
            ..Default::default()
        }),
    ]);
    let mut writer =
        Writer::create(&Options { path: folder.path("a.hop"), ..Default::default() }).unwrap();
    let mut shuffled = records.clone();
    shuffled.swap(9003, 8999);
    shuffled.into_iter().for_each(|record| writer.write(record));
    assert_eq!(writer.finish().unwrap().requests, 3000);
    assert_eq!(read(&[&folder.path("a.hop")]).unwrap(), (records, vec![]));
}

#[test]
fn a_file_cut_at_any_byte_gives_its_whole_chunks_and_says_so() {
    let folder = Folder::new();
    let whole = fs::read(folder.write("a.hop", 3, Options::default())).unwrap();
    let (cut, mut most) = (folder.path("cut.hop"), 0);
    for len in 0..whole.len() {
        fs::write(&cut, &whole[..len]).unwrap();
        match read(&[&cut]) {
            Err(ReadError::Empty(_)) => assert_eq!(most, 0),
            Err(error) => panic!("{error}"),
            Ok((records, losses)) => {
                assert!(records.len() >= most && all(3).starts_with(&records));
                assert!(matches!(losses[..], [Loss::Unfinished { .. }]));
                most = records.len();
            }
        }
    }
    assert_eq!(most, all(3).len());
}

#[test]
fn any_damaged_byte_costs_one_chunk_and_is_stated() {
    let folder = Folder::new();
    let whole = fs::read(folder.write("a.hop", 4, Options::default())).unwrap();
    let damaged = folder.path("damaged.hop");
    for at in MAGIC.len() + 4..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= 0x10;
        fs::write(&damaged, bytes).unwrap();
        let (records, losses) = read(&[&damaged]).unwrap();
        assert!(losses.len() == 1 && ends(&records).len() >= 3, "byte {at}: {losses:?}");
        assert!(matches!(records.iter().find(|r| r.conn().is_some()), Some(Record::Opened(_))));
        for end in ends(&records) {
            let has_body =
                records.iter().any(|r| matches!(r, Record::Fragment(f) if f.seq == end.seq));
            assert_eq!(end.fidelity.has_request(), has_body);
        }
    }
}

#[test]
fn a_long_file_reads_in_order_around_its_damage_and_tells_its_progress() {
    let folder = Folder::new();
    let path = folder.write("a.hop", 3000, Options::default());
    let mut bytes = fs::read(&path).unwrap();
    let size = bytes.len();
    bytes[size * 3 / 4] ^= 0x10;
    fs::write(&path, bytes).unwrap();

    let (tell, told) = std::sync::mpsc::channel();
    let mut reader = Reader::open(&[path]).unwrap().watched(move |read| tell.send(read).unwrap());
    let records: Vec<_> = reader.by_ref().collect();
    let seqs: Vec<_> = ends(&records).iter().map(|end| end.seq).collect();
    assert!(seqs.is_sorted() && seqs.len() == 2999);
    assert!(matches!(reader.losses(), [Loss::Damaged { places: 1, .. }]));
    assert_eq!(told.iter().sum::<u64>() as usize, size - MAGIC.len() - 4);
}

#[test]
fn other_files_are_refused_by_name() {
    let folder = Folder::new();
    let refusal = |bytes: &[u8]| {
        fs::write(folder.path("x"), bytes).unwrap();
        read(&[&folder.path("x")]).unwrap_err()
    };
    assert!(matches!(
        refusal(&[&MAGIC[..], &[2, 0, 0, 0]].concat()),
        ReadError::Newer { version: 2, .. }
    ));
    assert!(matches!(refusal(b"\xd4\xc3\xb2\xa1...."), ReadError::Packets(_)));
    assert!(matches!(refusal(b"SELECT 1"), ReadError::NotACapture(_)));
    let mut huge = frame_chunk(b"").unwrap();
    huge[8..16].fill(0xFF);
    assert!(matches!(refusal(&[&MAGIC[..], &[1, 0, 0, 0], &huge].concat()), ReadError::Empty(_)));
    assert!(matches!(read(&[&folder.path("absent")]), Err(ReadError::Missing(_))));
}

#[test]
fn unknown_records_and_fields_are_skipped() {
    let folder = Folder::new();
    let dictionary = [2, 1, b'm'];
    let (header, trailer, unknown) = ([1, 0, 0], [2, 0, 0], [99, 0, 2, 0xFF, 0xFF]);
    let mark_at_5 = [11, 10, 7, 0x78, 1, 0x72, 1, 9, 0x10, 0];
    let plain = [&dictionary[..], &header, &unknown, &mark_at_5, &trailer].concat();
    fs::write(
        folder.path("x"),
        [&MAGIC[..], &[1, 0, 0, 0], &frame_chunk(&plain).unwrap()].concat(),
    )
    .unwrap();
    assert_eq!(
        read(&[&folder.path("x")]).unwrap(),
        (vec![Record::Mark(Mark { at: 5, name: "m".into() })], vec![])
    );
}

#[test]
fn parts_read_as_one_and_each_reads_alone() {
    let folder = Folder::new();
    let rotation = Rotation { every: Some(Duration::from_nanos(250)), ..Default::default() };
    let first = folder.write("a.hop", 9, Options { rotation, ..Default::default() });
    let second = folder.path("a.0001.hop");
    assert_eq!(read(&[&first]).unwrap(), (all(9), vec![]));
    assert_eq!(read(&[&second, &first]).unwrap(), (all(9), vec![]));

    let (alone, losses) = read(&[&second]).unwrap();
    assert!(matches!(losses[..], [Loss::MissingParts { count: 1, .. }, Loss::Continues { .. }]));
    let [
        Record::Link(_),
        Record::Opened(opened),
        Record::Login(login),
        Record::OpenHandle(handle),
        ..,
    ] = &alone[..]
    else {
        panic!("nothing is restated: {alone:?}");
    };
    assert!(opened.restated && login.options.is_some());
    assert_eq!((handle.handles.prepared, handle.pattern.as_str()), (-5, "SELECT 0 FROM t"));
}

#[test]
fn the_oldest_parts_make_way_under_a_cap() {
    let folder = Folder::new();
    let rotation = Rotation { keep: Some(8000), ..Default::default() };
    let first = folder.write("a.hop", 200, Options { rotation, ..Default::default() });
    let size: u64 = fs::read_dir(folder.0.path())
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    assert!(!first.exists() && (4000..8200).contains(&size), "{size}");
    let (records, losses) = read(&[&first]).unwrap();
    assert_eq!(ends(&records).last().unwrap().seq, 199);
    assert!(matches!(losses[..], [Loss::MissingParts { .. }]));

    let again = Options { path: first, ..Default::default() };
    assert!(matches!(Writer::create(&again), Err(WriteError::Exists(_))));
    folder.write("a.hop", 1, Options { force: true, ..again });
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 1);
}

#[test]
fn a_capture_is_replaced_with_its_own_parts_and_only_by_traffic() {
    let folder = Folder::new();
    let rotation = Rotation { every: Some(Duration::from_nanos(250)), ..Default::default() };
    let rotated = Options { rotation, ..Default::default() };
    let path = folder.write("a.hop", 9, rotated.clone());
    folder.write("a.2025.hop", 1, Options::default());
    folder.write("b.hop", 9, rotated.clone());
    fs::rename(folder.path("b.0002.hop"), folder.path("a.0009.hop")).unwrap();
    fs::copy(&path, folder.path("a.20251231.hop")).unwrap();
    fs::write(folder.path("a.0010.hop"), "").unwrap();
    let count = || fs::read_dir(folder.0.path()).unwrap().count();
    let (before, parts) = (count(), files_of(&path).len());
    assert_eq!(parts, 4);

    let force = Options { path: path.clone(), force: true, ..rotated };
    assert!(Writer::create(&force).unwrap().finish().unwrap().kept_old);
    let mut abandoned = Writer::create(&force).unwrap();
    all(1).into_iter().for_each(|record| abandoned.write(record));
    drop(abandoned);
    assert_eq!((count(), read(&[&path]).unwrap().0), (before, all(9)));

    folder.write("a.hop", 4, force);
    assert_eq!((count(), read(&[&path]).unwrap().0), (before - parts + 2, all(4)));
}

#[test]
fn a_part_that_cannot_be_made_loses_nothing_and_is_tried_again() {
    let folder = Folder::new();
    let (path, second) = (folder.path("a.hop"), folder.path("a.0001.hop"));
    fs::create_dir(&second).unwrap();
    let rotation = Rotation { size: Some(1), ..Default::default() };
    let mut writer =
        Writer::create(&Options { path: path.clone(), rotation, ..Default::default() }).unwrap();
    all(2).into_iter().for_each(|record| writer.write(record));
    fs::remove_dir(&second).unwrap();
    writer.write(Record::Mark(Mark { at: 2_000_000_000, name: "later".into() }));
    assert_eq!(writer.finish().unwrap().parts, 2);
    let (records, losses) = read(&[&path]).unwrap();
    assert_eq!((records.len(), losses), (all(2).len() + 1, vec![]));
}

#[test]
fn captures_merge_on_the_wall_clock() {
    let folder = Folder::new();
    let late = folder.write("late.hop", 2, Options { start_unix: 1030, ..Default::default() });
    let early = folder.write("early.hop", 2, Options { start_unix: 1000, ..Default::default() });
    let (records, _) = read(&[&late, &early]).unwrap();
    let seen: Vec<_> =
        ends(&records).iter().map(|e| (e.conn.source(), e.server.request_start)).collect();
    assert_eq!(seen, [(1, 105), (0, 135), (1, 205), (0, 235)]);
}

#[test]
fn redaction_leaves_the_shape_and_no_value() {
    let folder = Folder::new();
    let path = folder.write("a.hop", 2, Options { redact: true, ..Default::default() });
    let (records, _) = read(&[&path]).unwrap();
    assert!(
        !records.iter().any(|r| matches!(r, Record::Fragment(_)))
            && !format!("{records:?}").contains("Smith")
    );
    let seen: Vec<_> = ends(&records)
        .iter()
        .map(|e| (e.fidelity.name(), e.calls[0].values, e.calls[0].issued.prepared))
        .collect();
    assert_eq!(seen, [("redacted", 0, -5), ("redacted", 0, 0)]);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
}

#[test]
fn redacted_locks_agree_within_their_capture_only() {
    let folder = Folder::new();
    let [a, b] = ["a.hop", "b.hop"].map(|name| {
        let path = folder.write(name, 2, Options { redact: true, ..Default::default() });
        let (records, _) = read(&[&path]).unwrap();
        ends(&records).iter().map(|e| e.calls[0].locks.clone()).collect::<Vec<_>>()
    });
    assert_eq!(a[0], a[1]);
    assert_eq!(a[0].iter().map(|lock| &*lock.name).collect::<Vec<_>>(), ["t", "", "t"]);
    assert!(![0, 7, a[0][1].key, b[0][0].key].contains(&a[0][0].key));
    assert_eq!(a[0][2].key, 0);
}

#[test]
fn a_capture_started_late_knows_the_open_connections() {
    let (folder, recorder) = (Folder::new(), Recorder::new());
    recorder.submit(&mut all(1));
    recorder.start(&Options { path: folder.path("a.hop"), ..Default::default() }).unwrap();
    recorder.submit(&mut exchange(5).into());
    assert_eq!(recorder.stop().unwrap().unwrap().requests, 1);
    let (records, losses) = read(&[&folder.path("a.hop")]).unwrap();
    assert!(
        matches!(&records[1], Record::Opened(opened) if opened.at == 600 && &*opened.client == "[::1]:5")
    );
    assert_eq!((records.len(), losses), (7, vec![]));
}
