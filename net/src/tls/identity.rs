//! A certificate and its key, for the side that accepts connections.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::{Fingerprint, Framing, TlsError, provider, read, read_certificates};

const LOCAL_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
const DAY: Duration = Duration::from_secs(86_400);

/// A certificate chain and its private key.
#[derive(Clone)]
pub struct Identity {
    pub(super) key: Arc<CertifiedKey>,
}

impl Identity {
    /// A self-signed certificate, held in memory, for loopback and `names`.
    pub fn generate(names: &[String]) -> Result<Self, TlsError> {
        let key = KeyPair::generate().map_err(TlsError::Generate)?;
        Self::new(vec![self_signed(&key, &all_names(names)?)?], key.into())
    }

    /// From PEM or DER files, which may be one and the same. A chain starts with the server's.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, TlsError> {
        let chain = read_certificates(certificate)?;
        let bytes = read(key)?;
        let der = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| bytes.try_into().ok());
        Self::new(chain, der.ok_or_else(|| TlsError::NoKey(key.into()))?)
    }

    pub(super) fn new(
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Self, TlsError> {
        let key = CertifiedKey::from_der(chain, key, &provider()).map_err(TlsError::Unusable)?;
        Ok(Self { key: Arc::new(key) })
    }

    /// The first of the chain.
    pub fn certificate_der(&self) -> &[u8] {
        self.key.cert.first().map_or(&[], |certificate| certificate)
    }

    /// The same, as text.
    pub fn certificate_pem(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", self.certificate_der()), config)
    }

    /// What a client would pin.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(self.certificate_der())
    }

    /// Whether a client that checks names would accept it for `host`.
    pub fn covers(&self, host: &str) -> bool {
        let der = CertificateDer::from(self.certificate_der());
        match (rustls::server::ParsedCertificate::try_from(&der), ServerName::try_from(host)) {
            (Ok(parsed), Ok(name)) => rustls::client::verify_server_name(&parsed, &name).is_ok(),
            _ => false,
        }
    }

    /// For [`super::Channel::server`].
    pub fn server_config(&self, framing: Framing) -> Result<Arc<ServerConfig>, TlsError> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(framing.versions())
            .map_err(TlsError::Unusable)?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(self.key.clone())));
        config.alpn_protocols = framing.alpn();
        // A resumed handshake is a round trip shorter, and every login should cost the same.
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

/// The loopback names, then `names`, checked and each given once.
pub(super) fn all_names(names: &[String]) -> Result<Vec<String>, TlsError> {
    let mut all: Vec<String> = LOCAL_NAMES.map(Into::into).into();
    for name in names {
        let name = name.trim().trim_matches(['[', ']']).to_ascii_lowercase();
        if ServerName::try_from(name.strip_prefix("*.").unwrap_or(&name)).is_err() {
            return Err(TlsError::Name(name));
        }
        if !all.contains(&name) {
            all.push(name);
        }
    }
    Ok(all)
}

/// It is not an authority, so trusting it lets the proxy speak for these names and no others.
pub(super) fn self_signed(
    key: &KeyPair,
    names: &[String],
) -> Result<CertificateDer<'static>, TlsError> {
    let mut params = CertificateParams::new(names).map_err(TlsError::Generate)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "sqlhop");
    params.distinguished_name.push(DnType::CommonName, LOCAL_NAMES[0]);
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // rcgen derives a serial number from the key, and a reissue keeps the key.
    params.serial_number = Some(fastrand::u64(1..).into());
    params.not_before = (SystemTime::now() - 2 * DAY).into();
    params.not_after = (SystemTime::now() + 3650 * DAY).into();
    Ok(params.self_signed(key).map_err(TlsError::Generate)?.into())
}
