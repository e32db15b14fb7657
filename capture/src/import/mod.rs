//! Packet captures to records.
