//! What a reader must know of a capture that comes from SQL Server's own trace.

use sqlhop_capture::record::{Trace, seconds};

use crate::text::{counted, duration};

/// What makes the figures less than they seem. Lost events are among the capture's losses.
pub fn warnings(trace: &Trace) -> Vec<String> {
    let filtered = trace.duration_floor.map(|floor| {
        format!(
            "No request in the trace took under {}, so it seems to have been filtered by duration. \
             Latency hurts the short requests most, so the forecast may be far too low; trace \
             again without that filter.",
            duration(seconds(floor))
        )
    });
    let sessions = trace.lacks_sessions.then(|| {
        "The trace has no session ids, so each program counts as one connection and its \
         transactions and handles may be confused; add the session_id action, or the SPID column."
            .into()
    });
    let flattened = trace.flattened.then(|| {
        "The trace's line ends seem to have been flattened to spaces, so a -- comment hides the \
         rest of its statement; import the .xel files, or have the grid retain CR/LF."
            .into()
    });
    let inexact = (trace.inexact_requests > 0).then(|| {
        format!(
            "The trace lacks the whole text or data of {}. Their times are right, but they cannot \
             be replayed.",
            counted(trace.inexact_requests, "request")
        )
    });
    [filtered, sessions, flattened, inexact].into_iter().flatten().collect()
}
