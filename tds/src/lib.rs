//! Internal to sqlhop: the TDS protocol in both directions.
