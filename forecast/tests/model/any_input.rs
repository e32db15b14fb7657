//! Whatever a file claims, a forecast comes out and is in order.

use sqlhop_capture::record::*;
use sqlhop_workload::Hint;

use crate::world::MS;
use crate::{answer_with, ask, hinted, rtt};

fn figure(random: &mut fastrand::Rng, usual: u64, wild: bool) -> u64 {
    match random.u8(..40) {
        0 if wild => u64::MAX - random.u64(..3),
        1 if wild => random.u64(..),
        2..8 => 0,
        _ => random.u64(..usual),
    }
}

fn record(random: &mut fastrand::Rng, now: Nanos, wild: bool) -> Record {
    let (conn, choice) = (ConnId(random.u64(..6)), random.u8(..40));
    let (stream, kind) = (random.u16(..20).saturating_sub(17), random.u8(..8));
    let mut figure = |usual| figure(random, usual, wild);
    let mut time = || now.saturating_add(figure(3 * MS));
    match choice {
        0 | 1 => {
            let path = Path { client_rtt: Some(figure(MS)), server_rtt: Some(figure(MS)) };
            Record::Opened(Box::new(Opened { conn, at: now, path, ..Opened::default() }))
        }
        2 | 3 => {
            let flight = |direction| Flight {
                direction,
                bytes: 9,
                start: time(),
                end: time(),
                sent: time(),
            };
            let flights = [Direction::ToServer, Direction::ToClient].map(flight).into();
            Record::Login(Box::new(Login {
                conn,
                end: time(),
                flights,
                mars: kind < 4,
                ..Login::default()
            }))
        }
        4 => Record::Closed(Closed { conn, at: time(), ..Closed::default() }),
        5 => Record::Gap(Gap { from: time(), to: time(), exchanges: figure(9), ..Gap::default() }),
        6 => Record::Link(Box::new(LinkChange {
            swept: false,
            at: now,
            link: LinkSettings { commit_latency: figure(MS), ..rtt(figure(9 * MS)) },
            source: 0,
        })),
        _ => {
            let mut edge = || Edge {
                request_start: time(),
                request_end: time(),
                response_start: time(),
                response_end: time(),
            };
            let (client, server) = (edge(), edge());
            let mut flow = || Flow { bytes: figure(30_000), packets: figure(9) };
            let (request, response) = (flow(), flow());
            let kind = [CallKind::Commit, CallKind::CursorFetch]
                .get(usize::from(kind))
                .copied()
                .unwrap_or(CallKind::Execute);
            let call = Call {
                kind,
                pattern: format!("{kind:?}").into(),
                rows: figure(9),
                ..Call::default()
            };
            Record::End(Box::new(Exchange {
                conn,
                stream,
                kind: RequestKind::Rpc,
                client,
                server,
                request,
                response,
                blocked: figure(1000),
                commits: figure(2) as u32,
                rows: figure(9),
                calls: [call].into(),
                ..Exchange::default()
            }))
        }
    }
}

#[test]
fn any_records_give_finite_figures_inside_their_range() {
    for seed in 0..120 {
        let mut random = fastrand::Rng::with_seed(seed);
        let pace = [MS / 10, 5 * MS, 400 * MS][seed as usize % 3];
        let records: Vec<Record> =
            (0..200).map(|i| record(&mut random, i * pace, seed % 2 == 0)).collect();
        let mut question = ask(rtt(10 * MS));
        question.budget = None;
        question.changes.batch = 1 + 9 * u32::from(seed % 5 == 0);
        question.changes.commit_every = question.changes.batch;
        let hint = [Hint::Threads(2), Hint::Arrivals(None)]
            .get(seed as usize % 7)
            .copied()
            .unwrap_or_default();
        let run = &answer_with(&records, &hinted(hint), &question).runs[0];
        let ordered =
            0.0 <= run.low_s && run.low_s <= run.predicted_s && run.predicted_s <= run.high_s;
        assert!(
            ordered && (run.high_s + run.slowdown + run.wait_s).is_finite(),
            "seed {seed}: {run:?}"
        );
    }
}
