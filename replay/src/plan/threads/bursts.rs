//! Cuts an application's steps into bursts: runs on one connection with only short pauses.

use foldhash::HashMap;
use sqlhop_capture::patterns::IDLE;
use sqlhop_capture::record::Nanos;

use super::MS;
use super::scene::{Kind, Scene};
use super::stats::median;

/// A shorter pause never ends a burst.
const MIN_REST: Nanos = 2 * MS;

#[derive(Clone, Copy)]
pub(super) struct Burst {
    pub first: u32,
    pub last: u32,
    /// Stands for its connection, whichever MARS sessions it uses.
    pub line: u32,
    pub start: Nanos,
    pub end: Nanos,
    pub requests: u32,
    /// The pause on its own connection before it. It has none if it begins by connecting.
    pub rest: Option<Nanos>,
}

/// The shortest pause that ends a burst: well below the pauses that most of the time goes to.
pub(super) fn least_rest(scene: &Scene, members: &[u32]) -> Nanos {
    let mut quiet_since = members.first().map_or(0, |&at| scene.node(at).start);
    let pause = |&at: &u32| {
        let node = scene.node(at);
        let pause = node.pause().unwrap_or(node.start.saturating_sub(quiet_since));
        quiet_since = quiet_since.max(node.end);
        pause
    };
    let mut pauses: Vec<Nanos> = members.iter().map(pause).filter(|&p| p >= MIN_REST).collect();
    pauses.sort_unstable();
    // One long night must not hide the day's pauses.
    pauses.truncate(pauses.len() - pauses.len().div_ceil(10));
    let mut half = pauses.iter().map(|&pause| pause as f64).sum::<f64>() / 2.0;
    let typical = pauses.into_iter().find(|&pause| {
        half -= pause as f64;
        half <= 0.0
    });
    (typical.unwrap_or(0) / 30).clamp(MIN_REST, IDLE)
}

pub(super) fn cut(scene: &Scene, members: &[u32], least: Nanos) -> Vec<Burst> {
    let mut bursts: Vec<Burst> = Vec::new();
    let mut open = vec![usize::MAX; scene.lines.len()];
    for &at in members {
        let node = scene.node(at);
        let requests = u32::from(node.kind == Kind::Request);
        let last = bursts.get_mut(open[node.conn as usize]);
        let rest = last.as_ref().map(|last| node.start.saturating_sub(last.end)).or(node.pause());
        // A pause spent reading a result is no rest.
        let least = least.max(node.own.map_or(0, |own| own.reading / 10));
        match last {
            Some(burst) if rest.is_some_and(|rest| rest < least) => {
                (burst.last, burst.end) = (at, burst.end.max(node.end));
                burst.requests += requests;
            }
            _ => {
                open[node.conn as usize] = bursts.len();
                let (line, start, end) = (node.conn, node.start, node.end);
                bursts.push(Burst { first: at, last: at, line, start, end, requests, rest });
            }
        }
    }
    bursts
}

/// A connection that is busy most of the time, in far longer bursts than the rest, runs a job.
pub(super) fn set_aside_jobs(bursts: &mut Vec<Burst>) {
    let usual = median(&mut bursts.iter().map(|b| f64::from(b.requests)).collect::<Vec<_>>());
    let mut lines: HashMap<u32, (f64, f64)> = HashMap::default();
    for burst in bursts.iter() {
        let (long, all) = lines.entry(burst.line).or_default();
        let time = (burst.end - burst.start) as f64;
        *long += if f64::from(burst.requests) > 8.0 * usual.max(2.0) { time } else { 0.0 };
        *all += time + burst.rest.unwrap_or(0) as f64;
    }
    bursts.retain(|burst| lines.get(&burst.line).is_none_or(|(long, all)| *long <= all / 2.0));
}
