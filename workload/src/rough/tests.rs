use sqlhop_capture::record::*;

use super::*;

const S: Nanos = 1_000_000_000;

fn opened(conn: u64) -> Record {
    Record::Opened(Box::new(Opened { conn: ConnId(conn), ..Opened::default() }))
}

/// Sent at second `start`, and answered at second `end`.
fn request(conn: u64, start: u64, end: u64) -> Record {
    let (start, end) = (start * S, end * S);
    let client =
        Edge { request_start: start, request_end: start, response_start: end, response_end: end };
    Record::End(Box::new(Exchange { conn: ConnId(conn), client, ..Exchange::default() }))
}

fn reset(conn: u64, at: u64) -> Record {
    let cause = CloseCause::Outage;
    Record::Closed(Closed { conn: ConnId(conn), at: at * S, cause, ..Closed::default() })
}

fn link(at: u64, outage: Option<(u64, u64)>) -> Record {
    let outage = outage.map(|(from, to)| Outage { from: from * S, to: to * S });
    let link = LinkSettings { outage, ..LinkSettings::default() };
    Record::Link(Box::new(LinkChange { at: at * S, link, ..LinkChange::default() }))
}

/// Connections below 10 are the shop's, and the rest a job's.
fn gather(idle_timeout: Option<Nanos>, records: &[Record]) -> Roughness {
    let mut collector = Collector::new(idle_timeout);
    for record in records {
        collector.add(record, record.conn().map(|conn| conn.0 as u32));
    }
    collector.finish(|peer| if peer < 10 { "shop" } else { "job" }.into())
}

#[test]
fn only_a_connection_that_is_used_after_its_silence_counts() {
    let records = [
        opened(1),
        opened(2),
        opened(3),
        opened(10),
        request(3, 1, 1),
        request(2, 200, 200),
        request(1, 300, 300),
        request(2, 400, 400),
        request(10, 0, 500),
        request(1, 900, 900),
    ];
    let shop = Forgotten {
        application: "shop".into(),
        connections: 1,
        uses: 2,
        longest_idle_s: 600.0,
        ..Forgotten::default()
    };
    let job = Forgotten { application: "job".into(), long_requests: 1, ..Forgotten::default() };
    assert_eq!(gather(Some(240 * S), &records).forgotten, [shop, job]);
    assert_eq!(gather(None, &records).forgotten, []);
}

#[test]
fn a_gap_in_the_recording_is_no_silence() {
    let gap = Record::Gap(Gap { from: 10 * S, to: 290 * S, ..Gap::default() });
    assert_eq!(gather(Some(240 * S), &[opened(1), gap, request(1, 300, 300)]).forgotten, []);
}

#[test]
fn an_application_is_back_with_its_first_answer_after_the_outage() {
    let outage = Some((10, 30));
    let records = [
        link(0, outage),
        request(1, 5, 5),
        reset(1, 10),
        reset(2, 10),
        reset(10, 10),
        link(20, outage),
        request(3, 33, 34),
        request(4, 35, 35),
    ];
    let [seen] = &gather(None, &records).outages[..] else { panic!() };
    assert_eq!((seen.at_s, seen.lasted_s), (10.0, 20.0));
    let each = seen.applications.iter();
    let each: Vec<_> =
        each.map(|a| (&*a.application, a.connections_reset, a.back_after_s)).collect();
    assert_eq!(each, [("job", 1, None), ("shop", 2, Some(4.0))]);
}

#[test]
fn an_outage_that_is_called_off_ends_there() {
    let records = [link(10, Some((10, 600))), reset(1, 10), link(15, None), request(2, 16, 17)];
    let seen = &gather(None, &records).outages[0];
    assert_eq!((seen.lasted_s, seen.applications[0].back_after_s), (5.0, Some(2.0)));
}
