//! Internal to sqlhop: a stand-in server, and workloads for any server.
