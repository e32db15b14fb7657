//! Jobs that drive any server through tiberius.
