//! What users type: units, connection strings and hops.
