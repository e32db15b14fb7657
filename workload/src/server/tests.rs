use sqlhop_capture::record::{Call, ConnId, Edge, Exchange, Login, Nanos, Record};
use sqlhop_sql::analyze;

use super::*;
use crate::reading::Reading;
use crate::table::Store;

const MS: Nanos = 1_000_000;
const JOB: u32 = 0;
const SITE: u32 = 1;
const ROUNDS: u64 = 12;
const HOLD: &str = "UPDATE stock SET n = 1 WHERE id = 7";

/// A job that holds something from 1 to 30 ms into each round, and a site that reads twice a round.
struct Case {
    holds: &'static str,
    reads: &'static str,
    /// When the site's second read comes, and whether it is then answered only with the commit.
    at: Nanos,
    waits: bool,
    site_sets: &'static str,
    site_database: &'static str,
    server: &'static str,
    given: Option<bool>,
}

const UNSEEN: Case = Case {
    holds: HOLD,
    reads: "SELECT n FROM stock WHERE id = 7",
    at: 70 * MS,
    waits: false,
    site_sets: "",
    site_database: "shop",
    server: "Microsoft SQL Server 16.0.1000",
    given: None,
};
const WAITS: Case = Case { at: 10 * MS, waits: true, ..UNSEEN };
const PASSES: Case = Case { at: 10 * MS, ..UNSEEN };

fn request(peer: u32, text: &str, [from, to]: [Nanos; 2], open: [bool; 2]) -> Record {
    let statement = analyze(text);
    let call = Call {
        kind: statement.kind,
        access: statement.access,
        locks: statement.locks.with(&[]),
        isolation: statement.locks.isolation,
        database: statement.locks.database.clone(),
        pattern: statement.pattern,
        ..Call::default()
    };
    let edge =
        Edge { request_start: from, request_end: from, response_start: to, response_end: to };
    Record::End(Box::new(Exchange {
        conn: ConnId(peer.into()),
        client: edge,
        server: edge,
        in_transaction: open[0],
        in_transaction_after: open[1],
        calls: [call].into(),
        ..Exchange::default()
    }))
}

fn observe(mut records: Vec<Record>, given: Given) -> Findings {
    records.sort_by_key(Record::at);
    let mut observer = Observer::new(&Store::default());
    for (record, step) in records.iter().zip((0..).step_by(2)) {
        observer.add(record, step, record.conn().map_or(0, |conn| conn.0 as u32));
    }
    observer.finish(given, &[0, 1, 2, 3, 4, 5], &Store::default())
}

impl Case {
    /// The lowest reading in which the site waits for the job, and what it waited when recorded.
    fn outcome(&self) -> (Option<Reading>, f64) {
        let login = |peer: u32, database: &str| {
            Record::Login(Box::new(Login {
                conn: ConnId(peer.into()),
                database: database.into(),
                server_program: self.server.into(),
                ..Login::default()
            }))
        };
        let mut records = vec![login(JOB, "shop"), login(SITE, self.site_database)];
        records.push(request(SITE, self.site_sets, [0, 1], [false; 2]));
        for start in (0..ROUNDS).map(|round| round * 100 * MS) {
            let at = |from, to| [start + from, start + to];
            let end = if self.waits { 32 * MS } else { self.at + MS };
            records.extend([
                request(JOB, self.holds, at(0, MS), [false, true]),
                request(JOB, "COMMIT", at(30 * MS, 31 * MS), [true, false]),
                request(SITE, self.reads, at(self.at, end), [false; 2]),
                request(SITE, self.reads, at(50 * MS, 51 * MS), [false; 2]),
            ]);
        }
        let findings = observe(records, Given { reads_blocked: self.given, cores: None });
        let claims = findings.met(SITE).filter_map(|(_, met)| met.locking);
        let claims = claims.flat_map(|locking| locking.claims.to_vec());
        let of_site = claims.filter(|claim| claim.reads).map(|claim| claim.from);
        (of_site.min(), findings.of(SITE).recorded_lock_wait_s)
    }

    fn reading(&self) -> Option<Reading> {
        self.outcome().0
    }
}

#[test]
fn the_recording_says_whether_a_read_waits_however_it_names_its_rows() {
    for reads in [
        UNSEEN.reads,
        "SELECT n FROM stock WHERE id <= 9",
        "SELECT SUM(n) FROM stock",
        "SELECT n FROM stock s JOIN brands b ON b.id = s.brand WHERE s.id = 7",
        "SELECT n FROM stock WHERE code = 'a'",
        "EXEC stock_of 7",
        "SELECT n FROM stock_view WHERE id = 7",
    ] {
        let (reading, waited) = Case { reads, ..WAITS }.outcome();
        assert_eq!(reading, Some(Reading::Low), "{reads}");
        assert!((waited - ROUNDS as f64 * 0.021).abs() < 1e-9, "{reads}: {waited}");
        assert_eq!(Case { reads, ..PASSES }.outcome(), (None, 0.0), "{reads}");
    }
}

#[test]
fn with_nothing_seen_the_sql_says_how_likely_a_wait_is() {
    for (holds, reads, expected) in [
        (HOLD, UNSEEN.reads, Some(Reading::Likely)),
        (HOLD, "SELECT SUM(n) FROM stock", Some(Reading::Likely)),
        (HOLD, "SELECT n FROM stock WHERE id <= 9", Some(Reading::High)),
        (HOLD, "SELECT n FROM stock WHERE id = 8", None),
        (HOLD, "SELECT n FROM stock WITH (NOLOCK) WHERE id = 7", None),
        ("INSERT stock VALUES (7)", "SELECT COUNT(*) FROM stock", Some(Reading::Likely)),
        ("INSERT stock VALUES (7)", "SELECT n FROM stock WHERE id = 8", None),
        ("SELECT MAX(id) FROM stock (HOLDLOCK)", "INSERT stock VALUES (7)", Some(Reading::Likely)),
        ("SELECT MAX(id) FROM stock (REPEATABLEREAD)", "INSERT stock VALUES (7)", None),
    ] {
        assert_eq!(Case { holds, reads, ..UNSEEN }.reading(), expected, "{holds}; {reads}");
    }
}

#[test]
fn an_insert_that_is_seen_to_wait_for_its_parent_row_will_wait() {
    let case =
        Case { holds: "INSERT orders VALUES (7)", reads: "INSERT lines VALUES (7)", ..WAITS };
    assert_eq!(case.reading(), Some(Reading::Low));
    assert_eq!(Case { waits: false, ..case }.reading(), None);
}

#[test]
fn a_lock_belongs_to_its_database_and_schema() {
    let likely = Some(Reading::Likely);
    for (site_database, site_sets, reads, expected) in [
        ("archive", "", UNSEEN.reads, None),
        ("archive", "USE Shop", UNSEEN.reads, likely),
        ("archive", "", "SELECT n FROM SHOP.dbo.Stock WHERE id = 7", likely),
        ("shop", "", "SELECT n FROM old.stock WHERE id = 7", None),
        ("", "", UNSEEN.reads, likely),
    ] {
        let case = Case { site_database, site_sets, reads, ..UNSEEN };
        assert_eq!(case.reading(), expected, "{site_database}; {site_sets}; {reads}");
    }
}

#[test]
fn a_sessions_level_counts_and_a_locking_read_waits_on_any_database() {
    for (site_sets, expected) in [
        ("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", None),
        ("SET TRANSACTION ISOLATION LEVEL SNAPSHOT", None),
        ("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", Some(Reading::Low)),
    ] {
        for given in [Some(false), Some(true)] {
            assert_eq!(Case { site_sets, given, ..UNSEEN }.reading(), expected, "{site_sets}");
        }
    }
}

#[test]
fn the_user_comes_before_the_recording_and_that_before_the_version() {
    let azure = "Microsoft SQL Server 12.0.2000";
    assert_eq!(Case { server: azure, ..UNSEEN }.reading(), Some(Reading::High));
    assert_eq!(Case { server: azure, ..WAITS }.reading(), Some(Reading::Low));
    let old = Case { server: "Microsoft SQL Server 12.0.6024", ..UNSEEN };
    assert_eq!(old.reading(), Some(Reading::Likely));
    let (reading, waited) = Case { given: Some(false), ..WAITS }.outcome();
    assert!(reading.is_none() && waited > 0.0);
    assert_eq!(Case { given: Some(true), ..PASSES }.outcome(), (Some(Reading::Low), 0.0));
}

#[test]
fn the_cores_are_found_across_applications_whatever_idles_beside_them() {
    // One to five requests of 2 ms start together on two cores.
    let burst = |round: u64| {
        let count = 1 + round % 5;
        let times = [round * 10 * MS, round * 10 * MS + count.max(2) * MS];
        (0..count as u32).map(move |peer| request(peer, "SELECT 1", times, [false; 2]))
    };
    let busy: Vec<Record> = (0..2000).flat_map(burst).collect();
    let idle = (0..2000).map(|n| {
        let start = n * 10 * MS + 6 * MS;
        request(5, "SELECT 2", [start, start + 1 + n * n % 3001 * 1000], [false; 2])
    });
    let beside = busy.iter().cloned().chain(idle).collect();
    for records in [busy, beside] {
        let findings = observe(records, Given::default());
        assert_eq!(findings.cores(), Some(2));
        // In bursts of three, four and five it waits for 1, 2 and 3 ms.
        assert!((findings.of(0).recorded_cpu_wait_s - 400.0 * 0.006).abs() < 1e-3);
    }
}
