//! Runs a plan on a server.
