//! Internal to sqlhop: the relay, its TLS and the emulated link.
