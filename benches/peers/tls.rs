//! One throwaway certificate, shared by the load's server and by each relay that ends TLS.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig, client, crypto};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub const NAME: &str = "localhost";
pub const ALPN: &str = "tds/8.0";

pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub acceptor: TlsAcceptor,
    pub connector: TlsConnector,
}

impl Tls {
    /// Uses the certificate in `folder`, making it if there is none.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        // HAProxy finds the key by adding ".key" to the certificate's path.
        let (certificate, key) = (folder.join("bench.pem"), folder.join("bench.pem.key"));
        if !certificate.exists() {
            let made =
                rcgen::generate_simple_self_signed([NAME.to_owned(), "127.0.0.1".to_owned()])?;
            fs::write(&certificate, made.cert.pem())?;
            fs::write(&key, made.signing_key.serialize_pem())?;
        }
        let der = CertificateDer::from_pem_file(&certificate)?;
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());

        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![der.clone()], PrivateKeyDer::from_pem_file(&key)?)?;
        server.alpn_protocols = vec![ALPN.into()];

        let mut roots = RootCertStore::empty();
        roots.add(der)?;
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        client.alpn_protocols = vec![ALPN.into()];
        client.resumption = client::Resumption::disabled();

        Ok(Self {
            certificate,
            key,
            acceptor: Arc::new(server).into(),
            connector: Arc::new(client).into(),
        })
    }
}
