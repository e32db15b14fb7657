//! Internal to sqlhop: what happened on the wire, and the file that holds it.
