//! A server as old as users have them: OpenSSL with old settings, in front of the stand-in.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::rsa::Rsa;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslVersion};
use openssl::x509::{X509, X509Name};
use sqlhop_stand_in::{Encryption, Options, StandIn};
use sqlhop_tds::packet::{self, HEADER_LEN, Header, PacketType};
use sqlhop_tds::prelogin::{Prelogin, encrypt, option};

pub struct OldServer {
    pub address: SocketAddr,
    pub stand_in: StandIn,
    /// X.509 v1, signed with SHA-1, on a 1,024-bit key.
    pub certificate: X509,
    /// Each client's Finished message, as OpenSSL saw it.
    pub finished: Arc<Mutex<Vec<[u8; 12]>>>,
}

impl OldServer {
    pub fn start(version: SslVersion, ciphers: &str) -> Self {
        let key = PKey::from_rsa(Rsa::generate(1024).unwrap()).unwrap();
        let mut name = X509Name::builder().unwrap();
        name.append_entry_by_text("CN", "SSL_Self_Signed_Fallback").unwrap();
        let (name, mut certificate) = (name.build(), X509::builder().unwrap());
        certificate.set_subject_name(&name).unwrap();
        certificate.set_issuer_name(&name).unwrap();
        certificate.set_not_before(&Asn1Time::days_from_now(0).unwrap()).unwrap();
        certificate.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
        certificate.set_pubkey(&key).unwrap();
        certificate.sign(&key, MessageDigest::sha1()).unwrap();
        let certificate = certificate.build();

        let mut context = SslContext::builder(SslMethod::tls_server()).unwrap();
        context.set_cipher_list(&format!("{ciphers}:@SECLEVEL=0")).unwrap();
        context.set_min_proto_version(Some(version)).unwrap();
        context.set_max_proto_version(Some(version)).unwrap();
        context.set_certificate(&certificate).unwrap();
        context.set_private_key(&key).unwrap();
        let context = context.build();

        let options = Options { encryption: Encryption::Unavailable, ..Options::default() };
        let (stand_in, listener) = (StandIn::start(options).unwrap(), crate::peers::listener());
        let (address, behind) = (listener.local_addr().unwrap(), stand_in.address());
        let finished = Arc::default();
        let seen = Arc::clone(&finished);
        std::thread::spawn(move || accept(&listener, &context, behind, &seen));
        Self { address, stand_in, certificate, finished }
    }
}

type Seen = Arc<Mutex<Vec<[u8; 12]>>>;

fn accept(listener: &TcpListener, context: &SslContext, behind: SocketAddr, seen: &Seen) {
    listener.set_nonblocking(false).unwrap();
    for client in listener.incoming().flatten() {
        let (ssl, seen) = (Ssl::new(context).unwrap(), seen.clone());
        std::thread::spawn(move || serve(client, ssl, behind, &seen));
    }
}

fn serve(mut client: TcpStream, ssl: Ssl, behind: SocketAddr, seen: &Seen) -> io::Result<()> {
    client.set_nodelay(true)?;
    let asked = Prelogin::parse(&message(&mut client)?[HEADER_LEN..]).unwrap().encryption();
    let answer = Prelogin::default().with(option::VERSION, &[11, 0, 0, 0, 0, 0]);
    let answer = answer.with(option::ENCRYPTION, &[asked]).with(option::MARS, &[0]);
    client.write_all(&packets(PacketType::RESPONSE, &answer.encode()))?;

    let wrapped = Wrapped { socket: client.try_clone()?, handshaking: true, left: 0 };
    let mut tls = ssl.accept(wrapped).map_err(|error| io::Error::other(error.to_string()))?;
    tls.get_mut().handshaking = false;
    let mut finished = [0; 12];
    tls.ssl().peer_finished(&mut finished);
    seen.lock().unwrap().push(finished);

    let mut server = TcpStream::connect(behind)?;
    server.set_nodelay(true)?;
    server.write_all(&message(&mut tls)?)?;
    if asked == encrypt::OFF { relay(client, server) } else { relay(tls, server) }
}

fn relay(mut client: impl Read + Write, mut server: TcpStream) -> io::Result<()> {
    loop {
        client.write_all(&message(&mut server)?)?;
        server.write_all(&message(&mut client)?)?;
    }
}

/// With its packets' headers.
fn message(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let header = header(from)?;
        bytes.extend(header.encode());
        from.take(header.payload_len() as u64).read_to_end(&mut bytes)?;
        if header.is_last() {
            return Ok(bytes);
        }
    }
}

fn header(from: &mut impl Read) -> io::Result<Header> {
    let mut bytes = [0; HEADER_LEN];
    from.read_exact(&mut bytes)?;
    Header::parse(&bytes).map_err(io::Error::other)
}

fn packets(kind: PacketType, payload: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    packet::write_message(&mut out, kind, 0, payload, packet::DEFAULT_SIZE);
    out
}

/// Carries the handshake in PRELOGIN packets.
#[derive(Debug)]
struct Wrapped {
    socket: TcpStream,
    handshaking: bool,
    left: usize,
}

impl Read for Wrapped {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.handshaking {
            return self.socket.read(buffer);
        }
        if self.left == 0 {
            self.left = header(&mut self.socket)?.payload_len();
        }
        let read = (&self.socket).take(self.left as u64).read(buffer)?;
        self.left -= read;
        Ok(read)
    }
}

impl Write for Wrapped {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.handshaking {
            true => self.socket.write_all(&packets(PacketType::PRELOGIN, bytes))?,
            false => self.socket.write_all(bytes)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
