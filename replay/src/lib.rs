//! Internal to sqlhop: the plan of a capture, simulated or run on a server.
