//! Opens the captures that a command was given.
