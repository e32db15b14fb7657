//! What a step costs whatever the link: its recorded time, with the recorded link taken out.

use bitcode::{Decode, Encode};
use sqlhop_capture::record::{
    Direction, Exchange, Flow, LinkSettings, Login, Nanos, Opened, Path, RequestKind, Undelivered,
};
use sqlhop_link::{Connection, INITIAL_WINDOW, Link};

use super::message::{MARS_WINDOW, Message, mars_rounds, packets_per_ack};
use super::peer::login_trips;
use crate::patterns::Split;

/// The proxy takes this much from a sender before its link's pace can reach back to it.
const RELAY_QUEUE: u64 = 8 << 20;

/// A message that claims to be larger is simulated at this size.
pub const MAX_MESSAGE: u64 = 1 << 38;

/// Times are nanoseconds.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Cost {
    /// Round trips that it takes however small its messages are.
    pub trips: f64,
    /// Until the server's first byte, less its waits for locks and processors; in all during a login.
    pub server: f64,
    /// The client's own work during a login, and the time in which it did not read.
    pub client: f64,
    /// The real path's part of those trips.
    pub path: f64,
    /// How much of that lay in the pause before it, and has been taken from `client`.
    pub path_in_pause: f64,
    /// What the recording proxy added by itself.
    pub overhead: f64,
    /// What the recorded link took beyond its settings.
    pub late: f64,
    pub commits: f64,
    pub possible_commits: f64,
    pub request: Message,
    pub response: Message,
    /// The real path's whole round trip.
    pub path_rtt: f64,
    /// Under MARS, how many packets the client lets through in a round trip.
    pub mars: Option<u64>,
}

/// Prices one connection's steps, in the order that they ended.
pub(super) struct Pricer {
    /// The real path.
    path: Path,
    /// Its state on the recorded link, once it has carried a large message.
    shadow: Option<Box<Connection>>,
}

impl Cost {
    /// Whether it needs more than a round trip to cross any link.
    pub fn is_large(&self) -> bool {
        let (request, response) = (self.request, self.response);
        request.bytes.max(response.bytes) > INITIAL_WINDOW
            || self.mars.is_some() && request.packets.max(response.packets) > MARS_WINDOW
    }

    /// The round trips that MARS's window adds.
    pub fn mars_trips(&self) -> f64 {
        self.mars.map_or(0.0, |per_ack| {
            mars_rounds(self.request.packets, MARS_WINDOW)
                + mars_rounds(self.response.packets, per_ack)
        })
    }

    /// Adds a request that goes out in the same message, and so makes no trip of its own.
    pub fn carry(&mut self, held: &Self) {
        self.server += held.server;
        self.client += held.client;
        self.commits += held.commits;
        self.possible_commits += held.possible_commits;
        self.request.append(held.request);
        self.response.append(held.response);
    }

    /// The client's side of the path lay in the pause before the step, so it was no longer than that.
    pub(crate) fn fit_into(&mut self, pause: Nanos) {
        let excess = (self.path_in_pause - pause as f64).max(0.0);
        self.path_in_pause -= excess;
        self.path -= excess;
        self.client += excess;
    }

    /// A wait for lost packets goes with today's path, and is nobody's work.
    fn blame_path(&mut self, lost: &Undelivered) {
        let take = |time: &mut f64, most: f64| {
            let taken = time.min(most).max(0.0);
            *time -= taken;
            taken
        };
        let sending = take(&mut self.request.spread, lost.sending as f64);
        let streaming = take(&mut self.response.spread, lost.answering as f64);
        let thinking = take(&mut self.server, lost.answering as f64 - streaming);
        let before = lost.before as f64;
        self.path += before + sending + thinking + streaming;
        self.path_in_pause += before;
        self.client -= before;
    }

    /// A sender that the network held back would have been faster without it.
    fn take_out_pace(
        &mut self,
        e: &Exchange,
        recorded: &LinkSettings,
        path: Path,
        shadow: &mut Connection,
    ) {
        let rtt = recorded.rtt.saturating_add(path.rtt());
        let mut link = Link::new(LinkSettings { rtt, jitter: 0, ..*recorded });
        let tapped = e.client == e.server;
        let sides = [
            (Direction::ToServer, &mut self.request, e.client.request_start, MARS_WINDOW),
            (
                Direction::ToClient,
                &mut self.response,
                e.server.response_start,
                self.mars.unwrap_or(1),
            ),
        ];
        for (direction, message, at, per_ack) in sides {
            let delivery = link.send(shadow, direction, message.bytes, at);
            let paced = (delivery.last - delivery.first) as f64;
            let backlog = match direction {
                Direction::ToServer => e.server.request_end.saturating_sub(e.client.request_end),
                Direction::ToClient => e.client.response_end.saturating_sub(e.server.response_end),
            };
            if self.mars.is_some() && message.packets > MARS_WINDOW {
                message.spread =
                    (message.spread - mars_rounds(message.packets, per_ack) * rtt as f64).max(0.0);
            } else if tapped && paced > 0.0 && message.spread <= paced * 1.25 {
                self.server += (message.spread - paced).max(0.0);
                self.late += (message.spread - paced).min(0.0);
                message.unsure = std::mem::take(&mut message.spread);
            } else if message.bytes > RELAY_QUEUE
                && backlog > recorded.rtt
                && e.blocked == 0
                && paced > message.spread / 8.0
            {
                // Until the queue filled, nothing held the sender back; the rest is not known.
                let limited = recorded.bandwidth.is_some() || recorded.window.is_some();
                if limited || message.spread > paced / 2.0 {
                    message.unsure = std::mem::take(&mut message.spread);
                }
            }
        }
    }
}

impl Pricer {
    /// `given_rtt` overrules the connection's measured round trip.
    pub fn new(opened: &Opened, given_rtt: Option<Nanos>) -> Self {
        let measured = opened.path;
        let path = match given_rtt {
            None => measured,
            // It lies on the side where the longer part was measured. A trace is made in the server.
            Some(rtt) if measured.client_rtt > measured.server_rtt || opened.traced.is_some() => {
                Path { client_rtt: Some(rtt), server_rtt: None }
            }
            Some(rtt) => Path { client_rtt: None, server_rtt: Some(rtt) },
        };
        Self { path, shadow: None }
    }

    /// Whether the connection has carried a large message.
    pub fn is_windowed(&self) -> bool {
        self.shadow.is_some()
    }

    pub fn login(&self, opened: &Opened, login: &Login, split: Split, link: &LinkSettings) -> Cost {
        let path = self.path;
        let path_rtt = path.rtt() as f64;
        let trips = login_trips(opened, Some(login));
        if opened.traced.is_some() {
            // It is seen only as it ends, so its trips lie in the pause before.
            let path = trips * path_rtt;
            let cost = Cost { trips, path, path_rtt, ..Cost::default() };
            return Cost { client: -path, path_in_pause: path, ..cost };
        }
        let whole = login.end.saturating_sub(opened.at) as f64;
        let network = (split.network.saturating_sub(login.dialling_in_vain()) as f64).min(whole);
        let server = (split.server as f64).min(whole - network);
        let on_link = trips * link.rtt as f64;
        let mut cost = Cost { trips, server, client: whole - network - server, ..Cost::default() };
        // A baseline that the user gave may be more than was measured.
        cost.path = (trips * path.rtt() as f64).min((whole - on_link).max(0.0));
        let undelivered = login.undelivered.as_ref().map_or(0, |lost| lost.time()) as f64;
        cost.path += undelivered.min((network - on_link - cost.path).max(0.0));
        let rest = network - on_link - cost.path;
        if (link.rtt > 0 || link.loss.is_some()) && cost.path <= network {
            cost.late = rest;
        } else if rest >= 0.0 {
            cost.overhead = rest;
        } else {
            cost.late = (rest + cost.server + cost.client).min(0.0);
            cost.client = (cost.client + (rest + cost.server).min(0.0)).max(0.0);
            cost.server = (cost.server + rest).max(0.0);
        }
        Cost { path_rtt, ..cost }
    }

    pub fn request(&mut self, e: &Exchange, login: Option<&Login>, link: &LinkSettings) -> Cost {
        let between = |from: Nanos, to: Nanos| to.saturating_sub(from) as f64;
        let path = self.path;
        let whole = e.duration() as f64;
        // An attention that answers the first rows costs a second trip.
        let late_cancel =
            e.attentions > 0 && e.response.bytes > 0 && e.attention_at > e.client.response_start;
        let trips = 1.0 + f64::from(late_cancel && e.kind != RequestKind::Attention);

        let sending = between(e.client.request_start, e.client.request_end).min(whole);
        let thinking = between(e.server.request_end, e.server.response_start).min(whole - sending);
        let streaming =
            between(e.server.response_start.max(e.server.request_end), e.server.response_end);
        let streaming = streaming.min(whole - sending - thinking);
        let second_trip = ((trips - 1.0) * (link.rtt as f64 + path.rtt() as f64)).min(streaming);
        let server_side = (path.server_rtt.unwrap_or(0) as f64).min(thinking);
        // The client's side of the path is in the pause before; its step answers for it.
        let client_side = path.client_rtt.unwrap_or(0) as f64;
        let blocked = (e.blocked as f64).min(whole - sending - thinking);

        let message = |flow: Flow, spread| Message {
            bytes: flow.bytes.min(MAX_MESSAGE),
            packets: flow.packets.min(flow.bytes).min(MAX_MESSAGE),
            spread,
            unsure: 0.0,
        };
        let hidden_commits = if e.kind == RequestKind::Encrypted { 1 } else { 0 };
        let mut cost = Cost {
            trips,
            server: thinking - server_side,
            client: blocked - client_side,
            path: server_side
                + client_side
                + (second_trip - (trips - 1.0) * link.rtt as f64).max(0.0),
            commits: e.commits.into(),
            possible_commits: e.possible_commits.max(hidden_commits).into(),
            request: message(e.request, sending),
            response: message(e.response, (streaming - second_trip - blocked).max(0.0)),
            mars: login.filter(|login| login.mars).map(|login| packets_per_ack(login, e)),
            path_in_pause: client_side,
            path_rtt: path.rtt() as f64,
            ..Cost::default()
        };
        if let Some(lost) = &e.undelivered {
            cost.blame_path(lost);
        }
        let unexplained =
            whole - sending - thinking - (streaming - second_trip).max(blocked) - second_trip;
        let rest = unexplained - link.rtt as f64 - cost.commits * link.commit_latency as f64;
        if cost.is_large() {
            let shadow = self.shadow.get_or_insert_with(|| Box::new(Connection::established(0)));
            cost.take_out_pace(e, link, path, shadow);
        }
        match (link.delays() || link.commit_latency > 0, cost.is_large()) {
            (false, _) => cost.overhead = rest.max(0.0),
            (true, false) => cost.late = rest,
            (true, true) => {}
        }
        cost
    }
}
