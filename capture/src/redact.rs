//! Takes the data out of records, and leaves their shape: patterns, sizes, times and handles.

use crate::record::{Fidelity, Record, Text};

/// False if nothing of the record is left.
pub(crate) fn redact(record: &mut Record) -> bool {
    match record {
        Record::Fragment(_) => return false,
        Record::End(exchange) => {
            exchange.fidelity |= Fidelity::REDACTED;
            exchange.stored_bytes = 0;
            exchange.forget_values();
        }
        Record::Login(login) => {
            login.error.iter_mut().for_each(|error| error.message = Text::default())
        }
        _ => {}
    }
    true
}
