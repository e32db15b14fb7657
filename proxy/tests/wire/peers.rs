//! Both ends of a connection, scripted, so that a test reads as a conversation.

#![allow(dead_code, reason = "two test crates share this, and each uses part")]

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::LazyLock;
use std::time::Duration;

use sqlhop_net::tls::{Channel, Connector, Framing, Identity, Trust};
use sqlhop_tds::login7::Login7;
use sqlhop_tds::packet::{self, HEADER_LEN, Header, PacketType};
use sqlhop_tds::prelogin::{Prelogin, encrypt, option};
use sqlhop_tds::token::{self, Decoder, Done, EnvChange, Routing, Token, id};
use sqlhop_tds::{Dialect, Version};

#[path = "../../../tests/support/wait.rs"]
mod wait;

pub use wait::{PATIENCE, eventually};

pub const PASSWORD: &str = "Corr3ct-h0rse";
pub static SERVER: LazyLock<Identity> = LazyLock::new(|| Identity::generate(&[]).unwrap());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Plain,
    LoginOnly,
    Full,
    Strict,
}

pub const MODES: [Mode; 4] = [Mode::Plain, Mode::LoginOnly, Mode::Full, Mode::Strict];

pub struct End {
    pub socket: TcpStream,
    pub tls: Option<Channel>,
    /// How many more packets go out, and how many records come in, encrypted.
    pub encrypt: usize,
    pub decrypt: usize,
    plain: Vec<u8>,
}

impl End {
    pub fn new(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { socket, tls: None, encrypt: 0, decrypt: 0, plain: Vec::new() }
    }

    pub fn dial(address: SocketAddr) -> Self {
        Self::new(TcpStream::connect(address).unwrap())
    }

    pub fn accept(listener: &TcpListener) -> Self {
        Self::new(listener.accept().unwrap().0)
    }

    pub fn write(&mut self, bytes: &[u8]) {
        let Some(tls) = self.tls.as_mut().filter(|_| self.encrypt > 0) else {
            return self.socket.write_all(bytes).unwrap();
        };
        let mut wire = Vec::new();
        tls.send(bytes, &mut wire);
        self.encrypt -= 1;
        self.socket.write_all(&wire).unwrap();
    }

    pub fn send(&mut self, kind: PacketType, payload: &[u8]) {
        packets(kind, payload).chunks(packet::DEFAULT_SIZE).for_each(|packet| self.write(packet));
    }

    pub fn read(&mut self, length: usize) -> Vec<u8> {
        while self.plain.len() < length && self.decrypt > 0 {
            let mut record = raw(&mut self.socket, 5).unwrap();
            let length = u16::from_be_bytes([record[3], record[4]]);
            record.extend(raw(&mut self.socket, length.into()).unwrap());
            self.tls.as_mut().unwrap().receive(&mut &*record, &mut self.plain).unwrap();
            self.decrypt -= 1;
        }
        let lacking = length.saturating_sub(self.plain.len());
        self.plain.extend(raw(&mut self.socket, lacking).unwrap());
        let rest = self.plain.split_off(length);
        std::mem::replace(&mut self.plain, rest)
    }

    pub fn receive(&mut self) -> Vec<u8> {
        let mut payload = Vec::new();
        loop {
            let header = Header::parse(&self.read(HEADER_LEN)).unwrap();
            payload.extend(self.read(header.payload_len()));
            if header.is_last() {
                return payload;
            }
        }
    }

    /// Checks that the next thing to come is a close or a reset.
    pub fn expect_close(&mut self) {
        match self.socket.read(&mut [0]) {
            Ok(length) => assert_eq!((length, self.plain.len()), (0, 0), "bytes before the close"),
            Err(error) => assert!(
                !matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut),
                "it was left open"
            ),
        }
    }

    pub fn half_close(&self) {
        self.socket.shutdown(Shutdown::Write).unwrap();
    }

    pub fn reset(self) {
        socket2::SockRef::from(&self.socket).set_linger(Some(Duration::ZERO)).unwrap();
    }

    pub fn handshake(&mut self, mut tls: Channel) -> Result<(), Box<dyn std::error::Error>> {
        loop {
            let mut flight = Vec::new();
            tls.flush(&mut flight);
            self.socket.write_all(&flight)?;
            if !tls.is_handshaking() {
                (self.tls, self.encrypt, self.decrypt) = (Some(tls), usize::MAX, usize::MAX);
                return Ok(());
            }
            tls.receive(&mut &*raw(&mut self.socket, 1)?, &mut self.plain)?;
        }
    }

    /// The client's part, up to LOGIN7.
    pub fn greet(&mut self, mode: Mode) {
        let tls = |framing| {
            Channel::client(&Connector::new(&Trust::Any, framing, false).unwrap(), "localhost")
                .unwrap()
        };
        if mode == Mode::Strict {
            self.handshake(tls(Framing::Strict)).unwrap();
        }
        self.send(PacketType::PRELOGIN, &prelogin(mode));
        assert_eq!(Prelogin::parse(&self.receive()).unwrap().encryption(), encryption(mode));
        if matches!(mode, Mode::LoginOnly | Mode::Full) {
            self.handshake(tls(Framing::Prelogin)).unwrap();
        }
        if mode == Mode::LoginOnly {
            (self.encrypt, self.decrypt) = (1, 0);
        }
    }

    /// The server's part, up to LOGIN7.
    pub fn welcome(&mut self, mode: Mode) -> Result<(), Box<dyn std::error::Error>> {
        let tls = |framing| Channel::server(&SERVER.server_config(framing).unwrap(), framing);
        if mode == Mode::Strict {
            self.handshake(tls(Framing::Strict)?)?;
        }
        assert_eq!(self.receive(), prelogin(mode));
        self.send(PacketType::RESPONSE, &prelogin(mode));
        if matches!(mode, Mode::LoginOnly | Mode::Full) {
            self.handshake(tls(Framing::Prelogin)?)?;
        }
        if mode == Mode::LoginOnly {
            (self.encrypt, self.decrypt) = (0, 1);
        }
        Ok(())
    }

    /// Greets, sends the usual LOGIN7, and returns the answer.
    pub fn log_in(&mut self, mode: Mode) -> Vec<u8> {
        self.greet(mode);
        self.send(PacketType::LOGIN7, &login().encode().unwrap());
        self.receive()
    }

    /// Welcomes a client, gives its LOGIN7 `answer`, and returns that LOGIN7.
    pub fn answer_login(&mut self, mode: Mode, answer: &[u8]) -> Login7 {
        self.welcome(mode).unwrap();
        let login = Login7::parse(&self.receive()).unwrap();
        self.send(PacketType::RESPONSE, answer);
        login
    }

    /// Sends `sql` to `server`, which answers with `response`.
    pub fn exchange(&mut self, server: &mut Self, sql: &str, response: &[u8]) {
        self.send(PacketType::BATCH, &batch(sql));
        assert_eq!(server.receive(), batch(sql));
        server.send(PacketType::RESPONSE, response);
        assert_eq!(self.receive(), response);
    }
}

fn raw(socket: &mut TcpStream, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    socket.read_exact(&mut bytes).map(|()| bytes)
}

pub fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

/// Runs a client's part beside a server's.
pub fn both<C, S: Send>(client: impl FnOnce() -> C, server: impl FnOnce() -> S + Send) -> (C, S) {
    std::thread::scope(|scope| {
        let server = scope.spawn(server);
        (client(), server.join().unwrap())
    })
}

/// A client that has logged in through `proxy`, and its server.
pub fn connect(proxy: SocketAddr, listener: &TcpListener, mode: Mode) -> (End, End) {
    let client = || {
        let mut client = End::dial(proxy);
        assert_eq!(client.log_in(mode), accepted(None));
        client
    };
    both(client, || {
        let mut server = End::accept(listener);
        server.answer_login(mode, &accepted(None));
        server
    })
}

fn encryption(mode: Mode) -> u8 {
    match mode {
        Mode::Plain => encrypt::NOT_SUPPORTED,
        Mode::LoginOnly => encrypt::OFF,
        Mode::Full | Mode::Strict => encrypt::ON,
    }
}

pub fn prelogin(mode: Mode) -> Vec<u8> {
    let prelogin = Prelogin::default().with(option::VERSION, &[16, 0, 0, 0, 0, 0]);
    prelogin.with(option::ENCRYPTION, &[encryption(mode)]).encode()
}

pub fn login() -> Login7 {
    Login7 {
        packet_size: 4096,
        user: "app".into(),
        password: PASSWORD.into(),
        server: "the-proxy".into(),
        database: "sales".into(),
        features: vec![(sqlhop_tds::feature::UTF8, Vec::new())],
        ..Login7::default()
    }
}

pub fn packets(kind: PacketType, payload: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    packet::write_message(&mut out, kind, 0, payload, packet::DEFAULT_SIZE);
    out
}

pub fn batch(sql: &str) -> Vec<u8> {
    let mut payload = vec![22, 0, 0, 0, 18, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0];
    sqlhop_tds::put_utf16(&mut payload, sql);
    payload
}

/// The end of a statement that changed `rows` rows.
pub fn done(rows: u64) -> Vec<u8> {
    const INSERT: u16 = 0xC3;
    let mut out = Vec::new();
    let done = Done { token: id::DONE, status: Done::COUNT, command: INSERT, count: rows };
    token::write::done(&mut out, Version::V7_4, done);
    out
}

/// A result of one `varbinary(8000)` column.
pub fn result(rows: usize) -> Vec<u8> {
    let columns = [id::COLMETADATA, 1, 0, 0, 0, 0, 0, 0, 0, 0xA5, 0x40, 0x1F, 0];
    let row = [&[id::ROW, 0x40, 0x1F][..], &[7; 8000]].concat();
    [&columns[..], &row.repeat(rows), &done(0)].concat()
}

pub fn accepted(routing: Option<Routing>) -> Vec<u8> {
    let mut out = Vec::new();
    token::write::login_ack(&mut out, Version::V7_4, "Scripted", [1, 0, 0, 0]);
    routing.inspect(|routing| token::write::routing(&mut out, routing));
    [out, done(0)].concat()
}

pub fn error_in(payload: &[u8]) -> String {
    let mut text = String::new();
    let each = |token: Token| {
        if let Token::Error(error) = token {
            text = error.text.to_string();
        }
    };
    Decoder::new(Dialect::default()).feed(payload, each).unwrap();
    text
}

pub fn routing_in(payload: &[u8]) -> Option<Routing> {
    let mut found = None;
    let each = |token: Token| {
        if let Token::EnvChange(EnvChange::Routing(routing), _) = token {
            found = Some(routing);
        }
    };
    Decoder::new(Dialect::default()).feed(payload, each).unwrap();
    found
}
