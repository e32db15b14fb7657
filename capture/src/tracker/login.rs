//! Follows a login, in clear or encrypted, and keeps none of its credentials.

use std::cell::RefCell;
use std::ops::Range;

use sqlhop_tds::login7::{self, Login7};
use sqlhop_tds::packet::{Header, PacketType};
use sqlhop_tds::prelogin::{Negotiated, Prelogin, negotiated};
use sqlhop_tds::token::{Decoder, EnvChange, Token, id};
use sqlhop_tds::{Dialect, feature};

use super::framing::{Frame, Piece, tls};
use super::span::Span;
use crate::memo::Memo;
use crate::record::{
    Auth, Direction, Encryption, Flight, Login, LoginOptions, LoginOutcome, Nanos, ServerError,
    Text,
};

/// A real login has about ten. Past this, the rest counts as traffic.
pub const MAX_FLIGHTS: usize = 64;
/// With none of the client's bytes to go by, a login is taken to be PRELOGIN, two TLS turns and LOGIN7.
const BLIND_FLIGHTS: usize = 8;

#[derive(Default)]
pub(super) struct LoginTracker {
    pub login: Login,
    flights: Vec<(Direction, u64, Span)>,
    /// The PRELOGIN or LOGIN7 that is arriving.
    message: Vec<u8>,
    asked: Option<Prelogin>,
    prelogin_answered: bool,
    /// The client has sent LOGIN7, so the server's packets hold tokens.
    credentials_sent: bool,
    decoder: Decoder,
    features: Vec<u8>,
    redirected: bool,
    client_framed: bool,
    tls: TlsTurns,
    pub ended: bool,
}

/// Counts the client's turns of application data, which is all that shows of an encrypted login.
#[derive(Default)]
struct TlsTurns {
    /// TLS came before PRELOGIN.
    strict: bool,
    changed_cipher: bool,
    finished: bool,
    turns: u8,
    unanswered: bool,
}

impl LoginTracker {
    pub fn dialect(&self) -> Option<Dialect> {
        (self.login.tds_version != 0).then(|| self.decoder.dialect())
    }

    /// Whether `piece` shows that the login is over, although its end was not decoded.
    pub fn is_ended_by(&mut self, direction: Direction, piece: &Piece<'_>) -> bool {
        if direction == Direction::ToClient {
            return false;
        }
        let turns = self.flights.last().is_some_and(|flight| flight.0 == Direction::ToClient);
        let all_turns = self.tls.turns > u8::from(self.tls.strict);
        let (ended, opaque) = match piece.frame {
            Frame::Packet(header) => (header.kind.is_request(), false),
            Frame::Control => (true, self.login.opaque),
            Frame::Tls(tls::DATA) => (turns && all_turns, true),
            Frame::Lost => {
                let blind = !self.client_framed && self.flights.len() >= BLIND_FLIGHTS;
                let over = all_turns || self.credentials_sent || blind;
                (turns && over, self.login.opaque || !self.credentials_sent)
            }
            Frame::Tls(_) => (false, false),
        };
        let ended = ended || turns && self.flights.len() >= MAX_FLIGHTS;
        if ended {
            // Under strict encryption, an SMP SYN is the only sign of MARS.
            self.login.mars |= piece.frame == Frame::Control;
            (self.login.outcome, self.login.opaque) = (LoginOutcome::Accepted, opaque);
        }
        ended
    }

    pub fn flight(&mut self, direction: Direction, from: u64, to: u64, at: Nanos) {
        let same = self.flights.last().is_some_and(|flight| flight.0 == direction);
        if !same && self.flights.len() <= MAX_FLIGHTS {
            self.flights.push((direction, 0, Span::default()));
        }
        if let Some((_, bytes, span)) = self.flights.iter_mut().rfind(|f| f.0 == direction) {
            *bytes += to - from;
            span.extend(from, to, at);
        }
    }

    pub fn piece(&mut self, direction: Direction, piece: &Piece<'_>, at: Nanos) {
        if piece.frame == Frame::Tls(tls::ALERT) {
            return;
        }
        self.tls.strict |= self.flights.is_empty() && piece.frame == Frame::Tls(tls::HANDSHAKE);
        self.client_framed |= direction == Direction::ToServer && piece.frame != Frame::Lost;
        self.flight(direction, piece.from, piece.to, at);
        self.tls.unanswered &= direction == Direction::ToServer;
        match (direction, piece.frame) {
            (Direction::ToServer, Frame::Packet(header)) => self.client_packet(header, piece),
            (Direction::ToClient, Frame::Packet(header)) => self.server_packet(header, piece),
            (Direction::ToServer, Frame::Tls(kind)) if piece.first => self.client_record(kind),
            (Direction::ToServer, Frame::Lost) if self.tls.strict && self.tls.finished => {
                self.client_record(tls::DATA)
            }
            (Direction::ToClient, Frame::Tls(tls::DATA)) => self.login.opaque = true,
            _ => {}
        }
    }

    fn client_record(&mut self, kind: u8) {
        let state = &mut self.tls;
        match kind {
            tls::CHANGE_CIPHER => state.changed_cipher = true,
            tls::HANDSHAKE => state.finished = state.changed_cipher,
            // TLS 1.3 disguises the client's Finished as data.
            _ if state.strict && !state.finished => state.finished = true,
            _ => {
                state.turns = state.turns.saturating_add(u8::from(!state.unanswered));
                state.unanswered = true;
                self.credentials_sent = !state.strict;
            }
        }
    }

    /// Gathers a message, and gives it once it is whole. One with a hole is given as far as that.
    fn gather(&mut self, header: Header, piece: &Piece<'_>) -> Option<Vec<u8>> {
        let body = piece.body.filter(|body| self.message.len() + body.len() <= login7::MAX_LEN);
        self.message.extend(body.unwrap_or_default());
        (body.is_none() || piece.last && header.is_last())
            .then(|| std::mem::take(&mut self.message))
    }

    fn client_packet(&mut self, header: Header, piece: &Piece<'_>) {
        if header.kind == PacketType::PRELOGIN && self.asked.is_none() {
            self.asked =
                self.gather(header, piece).map(|m| Prelogin::parse(&m).unwrap_or_default());
        } else if header.kind == PacketType::LOGIN7 {
            self.credentials_sent = true;
            if self.login.encryption == Encryption::Unknown && self.tls.turns == 0 {
                self.login.encryption = Encryption::None;
            }
            // After an encrypted first packet, the rest is not a message.
            if self.tls.turns == 0
                && let Some(login) = self.gather(header, piece).and_then(|m| Login7::parse(&m).ok())
            {
                self.decoder.set_dialect(Dialect::of(login.version));
                self.login.options = Some(options(login));
            }
        }
    }

    fn server_packet(&mut self, header: Header, piece: &Piece<'_>) {
        // Where the client's side was not seen, a token says what is being answered.
        self.credentials_sent |= piece.first
            && matches!(
                piece.body,
                Some([id::ENVCHANGE | id::INFO | id::ERROR | id::LOGINACK, ..])
            );
        if self.credentials_sent && header.kind == PacketType::RESPONSE {
            return self.tokens(header, piece);
        }
        if self.prelogin_answered {
            return;
        }
        let Some(message) = self.gather(header, piece) else { return };
        self.prelogin_answered = true;
        let Ok(answer) = Prelogin::parse(&message) else { return };
        self.login.mars = answer.mars();
        if let (Some(asked), Encryption::Unknown) = (&self.asked, self.login.encryption)
            && !asked.0.is_empty()
        {
            self.login.encryption = match negotiated(asked.encryption(), answer.encryption()) {
                Negotiated::Plain => Encryption::None,
                Negotiated::LoginOnly => Encryption::LoginOnly,
                Negotiated::Full => Encryption::Full,
                Negotiated::Mismatch => Encryption::Unknown,
            };
        }
    }

    fn tokens(&mut self, header: Header, piece: &Piece<'_>) {
        let Self { login, features, redirected, .. } = self;
        match piece.body {
            Some(body) => drop(self.decoder.feed(body, |token| match token {
                Token::LoginAck(ack) => {
                    let [major, minor, high, low] = ack.program_version;
                    let (name, build) = (ack.program.to_string(), u16::from_be_bytes([high, low]));
                    let name = name.trim_end_matches('\0');
                    login.server_program = shared(&format!("{name} {major}.{minor}.{build}"));
                    login.tds_version = ack.version.0;
                }
                Token::EnvChange(EnvChange::Database(name), _) => {
                    login.database = shared(&name.to_string())
                }
                Token::EnvChange(EnvChange::PacketSize(size), _) => login.packet_size = size,
                Token::EnvChange(EnvChange::Routing(_), _) => *redirected = true,
                Token::FeatureAck(id) if !features.contains(&id) => features.push(id),
                Token::Error(error) => {
                    login.errors = login.errors.saturating_add(1);
                    login.error.get_or_insert_with(|| ServerError::from(error));
                }
                _ => {}
            })),
            None => self.decoder.abandon_message(),
        }
        if piece.last && header.is_last() {
            let _ = self.decoder.end_message();
            login.outcome = match (*redirected, login.tds_version, login.errors) {
                (true, ..) => LoginOutcome::Redirected,
                (_, 0, 0) => return,
                (_, 0, _) => LoginOutcome::Refused,
                _ => LoginOutcome::Accepted,
            };
            self.ended = true;
        }
    }

    pub fn pass(&mut self, direction: Direction, bytes: &Range<u64>, at: Nanos) {
        self.flights.iter_mut().filter(|f| f.0 == direction).for_each(|f| f.2.pass(bytes, at));
    }

    pub fn is_passed(&self, sent: [u64; 2]) -> bool {
        self.flights.last().is_none_or(|flight| flight.2.is_passed(sent[flight.0 as usize]))
    }

    /// Whether the server has answered an encrypted LOGIN7, which is as much as can be known.
    pub fn is_answered_opaquely(&self) -> bool {
        self.login.opaque && self.tls.turns > u8::from(self.tls.strict) && !self.tls.unanswered
    }

    /// `None` if no byte came.
    pub fn finish(&mut self) -> Option<Login> {
        let flight = |(direction, bytes, span): (Direction, u64, Span)| {
            let (start, end) = span.arrived?;
            Some(Flight { direction, bytes, start, end, sent: span.left()?.1 })
        };
        if self.login.outcome == LoginOutcome::Unfinished && self.is_answered_opaquely() {
            self.login.outcome = LoginOutcome::Accepted;
        }
        let dialect = self.decoder.dialect();
        let mut login = Login {
            flights: std::mem::take(&mut self.flights).into_iter().filter_map(flight).collect(),
            features: self.features.clone().into(),
            column_encryption: dialect.column_encryption,
            data_classification: dialect.data_classification,
            ..self.login.clone()
        };
        login.end = login.flights.iter().map(|flight| flight.sent).max()?;
        if login.encryption == Encryption::Unknown {
            login.encryption = match (self.tls.strict, login.opaque, self.tls.turns) {
                (true, ..) => Encryption::Strict,
                (_, _, 0) => Encryption::Unknown,
                (_, true, _) => Encryption::Full,
                (_, false, _) => Encryption::LoginOnly,
            };
        }
        Some(login)
    }
}

fn options(login: Login7) -> LoginOptions {
    let auth = if login.has_feature(feature::FEDERATED_AUTH) {
        Auth::Federated
    } else if login.flags & login7::flags::INTEGRATED_SECURITY != 0 {
        Auth::Sspi
    } else {
        Auth::Sql
    };
    let vector = login.features.iter().find(|(id, _)| *id == feature::VECTOR);
    LoginOptions {
        vector_version: vector.and_then(|(_, data)| data.first().copied()).unwrap_or(0),
        host: shared(&login.host),
        user: shared(&login.user),
        application: shared(&login.application),
        library: shared(&login.library),
        language: shared(&login.language),
        database: shared(&login.database),
        tds_version: login.version.0,
        packet_size: login.packet_size,
        process_id: login.process_id,
        flags: login.flags,
        lcid: login.lcid,
        auth,
    }
}

/// A pool's connections all give the same names, which are kept for as long as each is open.
fn shared(name: &str) -> Text {
    /// In bytes. SQL Server's names have at most 128 characters.
    const MAX_SHARED_LEN: usize = 512;
    thread_local!(static NAMES: RefCell<Memo<Text>> = RefCell::new(Memo::up_to(MAX_SHARED_LEN)));
    NAMES.with_borrow_mut(|memo| memo.get(name.as_bytes(), || name.into()))
}
