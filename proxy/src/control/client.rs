//! Calls the API of a running proxy.

use std::net::SocketAddr;

use axum::http::{Method, Request, header};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::REQUEST_TIMEOUT;
use super::api::{Capture, CaptureRequest, Failure, Link, LinkRequest, MarkRequest, Status};

const MAX_REPLY: usize = 1 << 20;

/// Why a request to a proxy failed.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(
        "no control API answers at {address} ({cause}); give the address that `sqlhop proxy --control` was given"
    )]
    Unreachable { address: SocketAddr, cause: String },
    #[error("{0}")]
    Refused(String),
}

/// Calls a running proxy's control API, and blocks for the answer.
pub struct Client {
    pub address: SocketAddr,
    pub token: Option<String>,
}

type Cause = Box<dyn std::error::Error + Send + Sync>;

impl Client {
    /// What it has done so far.
    pub fn status(&self) -> Result<Status, ClientError> {
        self.call(Method::GET, "/status", None::<&()>)
    }

    /// Returns the link as it then is.
    pub fn change_link(&self, request: &LinkRequest) -> Result<Link, ClientError> {
        self.call(Method::PATCH, "/link", Some(request))
    }

    /// Fails if one is running.
    pub fn start_capture(&self, request: &CaptureRequest) -> Result<Capture, ClientError> {
        self.call(Method::POST, "/capture", Some(request))
    }

    /// Returns once the file is complete.
    pub fn stop_capture(&self) -> Result<Capture, ClientError> {
        self.call(Method::DELETE, "/capture", None::<&()>)
    }

    /// Notes a name in the capture.
    pub fn mark(&self, request: &MarkRequest) -> Result<MarkRequest, ClientError> {
        self.call(Method::POST, "/marks", Some(request))
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        body: Option<&impl Serialize>,
    ) -> Result<T, ClientError> {
        let attempt = || -> Result<_, Cause> {
            let mut request = Request::builder()
                .method(method)
                .uri(route)
                .header(header::HOST, self.address.to_string());
            if let Some(token) = &self.token {
                request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
            }
            let body = body.map(serde_json::to_vec).transpose()?.unwrap_or_default();
            let exchange = self.exchange(request.body(Full::new(body.into()))?);
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let (succeeded, reply) = runtime
                .block_on(async { tokio::time::timeout(REQUEST_TIMEOUT, exchange).await })??;
            Ok(if succeeded {
                Ok(serde_json::from_slice(&reply)?)
            } else {
                Err(serde_json::from_slice::<Failure>(&reply)?)
            })
        };
        let reply = attempt().map_err(|cause| ClientError::Unreachable {
            address: self.address,
            cause: cause.to_string(),
        })?;
        reply.map_err(|failure| ClientError::Refused(failure.error))
    }

    async fn exchange(&self, request: Request<Full<Bytes>>) -> Result<(bool, Bytes), Cause> {
        let stream = tokio::net::TcpStream::connect(self.address).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((head.status.is_success(), Limited::new(body, MAX_REPLY).collect().await?.to_bytes()))
    }
}
