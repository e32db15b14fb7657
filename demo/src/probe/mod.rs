//! Measures a server and the path to it.
