//! The half of `sqlhop replay` that runs on a server.
