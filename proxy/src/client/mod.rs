//! A client's login, for live replay.
