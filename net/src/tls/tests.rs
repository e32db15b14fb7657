use rustls::sign::CertifiedKey;

use super::*;

/// Runs a handshake in reads of `step` bytes, and returns both ends.
fn shake(
    identity: &Identity,
    trust: &Trust,
    host: &str,
    framing: Framing,
    step: usize,
) -> Result<(Channel, Channel), rustls::Error> {
    let mut client = Channel::client(&Connector::new(trust, framing, false).unwrap(), host)?;
    let mut server = Channel::server(&identity.server_config(framing).unwrap(), framing)?;
    let (mut from, mut to) = (&mut client, &mut server);
    while from.is_handshaking() || to.is_handshaking() {
        let mut flight = Vec::new();
        from.flush(&mut flight);
        assert_eq!(flight[0] == 0x12, framing == Framing::Prelogin);
        for mut read in flight.chunks(step) {
            while !read.is_empty() {
                to.receive(&mut read, &mut Vec::new())?;
            }
        }
        (from, to) = (to, from);
    }
    Ok((client, server))
}

#[test]
fn a_handshake_survives_any_split_and_a_record_stops_where_plain_bytes_begin() {
    let identity = Identity::generate(&[]).unwrap();
    for framing in [Framing::Prelogin, Framing::Strict] {
        for step in [1, 7, 5000] {
            let (mut client, mut server) =
                shake(&identity, &Trust::Any, "db", framing, step).unwrap();
            assert_eq!(server.agreed().server_name.as_deref(), Some("db"));
            let (mut wire, mut plain) = (Vec::new(), Vec::new());
            client.send(&[7; 9000], &mut wire);
            wire.extend(b"plain");
            let mut input = wire.as_slice();
            server.receive(&mut input, &mut plain).unwrap();
            assert_eq!((plain.as_slice(), input), (&[7; 9000][..], &b"plain"[..]));
        }
    }
}

#[test]
fn each_kind_of_trust_accepts_only_what_it_should() {
    let mut authority = rcgen::CertificateParams::new([]).unwrap();
    authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority_key = rcgen::KeyPair::generate().unwrap();
    let ca = Trust::Ca(vec![authority.self_signed(&authority_key).unwrap().into()]);
    let key = rcgen::KeyPair::generate().unwrap();
    let issuer = rcgen::Issuer::new(authority, authority_key);
    let leaf = rcgen::CertificateParams::new(["db".into()]).unwrap().signed_by(&key, &issuer);
    let identity = Identity::new(vec![leaf.unwrap().into()], key.into()).unwrap();
    let pin = Trust::pin(&identity.fingerprint().to_string().to_uppercase()).unwrap();

    let refusal = |trust: &Trust, host| {
        let error = shake(&identity, trust, host, Framing::Prelogin, 5000).err()?;
        Some(Untrusted::in_error(&error).unwrap().reason.clone())
    };
    assert_eq!(refusal(&ca, "db"), None);
    assert_eq!(refusal(&ca, "other").unwrap(), "it was not issued for other");
    assert_eq!(refusal(&pin, "other"), None);
    assert_eq!(
        refusal(&Trust::Pin(Fingerprint::of(b"")), "db").unwrap(),
        "it is not the pinned one"
    );
    assert!(refusal(&Trust::System, "db").is_some());
}

#[test]
fn a_pinned_certificate_without_its_key_is_refused() {
    let [real, other] = [(); 2].map(|()| Identity::generate(&[]).unwrap());
    let key = CertifiedKey::new(real.key.cert.clone(), other.key.key.clone()).into();
    let pin = Trust::Pin(real.fingerprint());
    for framing in [Framing::Prelogin, Framing::Strict] {
        let mismatched = Identity { key: Arc::clone(&key) };
        assert!(shake(&mismatched, &pin, "db", framing, 5000).is_err());
    }
}

#[test]
fn the_generated_certificate_is_kept_until_a_name_is_added() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::in_folder(&folder.path().join("new"));
    let first = store.identity().unwrap();
    store.add_names(&["LOCALHOST".into()]).unwrap();
    assert_eq!(store.identity().unwrap().fingerprint(), first.fingerprint());
    assert!(first.covers("127.0.0.1") && !first.covers("staging.example"));

    store.add_names(&["staging.example".into(), "10.0.0.7".into()]).unwrap();
    assert!(matches!(store.add_names(&["a b".into()]), Err(TlsError::Name(_))));
    store.renew().unwrap();
    let renewed = store.identity().unwrap();
    assert!(["localhost", "staging.example", "10.0.0.7"].iter().all(|name| renewed.covers(name)));

    std::fs::write(store.path(), "?").unwrap();
    assert!(matches!(store.identity(), Err(TlsError::Damaged(_))));
}
