//! Works out from a connection's requests what it agreed at a login that was not seen.
//!
//! Only the version and enclaves change a request. What changes a response, the decoder tells from
//! each token.

use sqlhop_tds::request::{Headers, Rpc};
use sqlhop_tds::{Dialect, Version};

use crate::record::RequestKind;

/// The version of column encryption from which every request carries an enclave package.
pub(super) const ENCLAVES: u8 = 2;

#[derive(Default)]
pub(super) struct Negotiated {
    /// `None` until a request has shown it.
    pub enclaves: Option<bool>,
}

impl Negotiated {
    pub fn dialect(&mut self, kind: RequestKind, body: &[u8]) -> Dialect {
        let has_headers =
            matches!(kind, RequestKind::Batch | RequestKind::Rpc | RequestKind::Transaction);
        let is_wide = !has_headers || Headers::are_present(body);
        let version = if is_wide { Version::UNSEEN } else { Version::V7_1 };
        let plain = Dialect::of(version);
        let with_enclaves = Dialect { column_encryption: ENCLAVES, ..plain };
        if self.enclaves.is_none() && is_wide {
            self.enclaves = match kind {
                // No SQL starts with a zero, which is an empty package.
                RequestKind::Batch => Headers::parse(body, plain)
                    .ok()
                    .and_then(|headers| Some(body.get(headers.len..)?.first_chunk()? == &[0, 0])),
                RequestKind::Rpc => {
                    let parses = |dialect| Rpc::parse(body, dialect).and_then(Rpc::calls).is_ok();
                    Some(parses(with_enclaves)).filter(|enclaves| *enclaves != parses(plain))
                }
                _ => None,
            };
        }
        if self.enclaves == Some(true) { with_enclaves } else { plain }
    }
}
