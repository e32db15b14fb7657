//! Client messages after login. The parsers take a message's payload, without packet headers,
//! and give offsets into it, so that a replay can patch the original bytes.

pub mod argument;
mod batch;
mod headers;
mod procedure;
mod rpc;
mod transaction;
pub mod write;

pub use batch::Batch;
pub use headers::Headers;
pub use procedure::{Layout, Proc};
pub use rpc::{MAX_PARAMETERS, Param, Rpc, RpcCall, Target};
pub use transaction::{Transaction, TransactionOp};
