//! Errors as a client gets them, under SQL Server's numbers.

use std::fmt::Display;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct SqlError {
    pub number: u32,
    pub class: u8,
    pub message: String,
}

pub(super) type Result<T, E = SqlError> = std::result::Result<T, E>;

impl SqlError {
    pub fn new(number: u32, message: impl Into<String>) -> Self {
        let class = match number {
            1205 => 13,
            2601 | 2627 | 18456 => 14,
            102 | 105 | 137 | 191 => 15,
            _ => 16,
        };
        Self { number, class, message: message.into() }
    }

    /// Valid T-SQL, perhaps, but not here. The number is Azure SQL's for the same complaint.
    pub fn lacks(what: impl Display) -> Self {
        Self::new(40517, format!("The stand-in server does not support {what}."))
    }

    pub fn overflow(target: impl Display) -> Self {
        Self::new(8115, format!("Arithmetic overflow error converting to data type {target}."))
    }

    pub fn protocol(what: impl Display) -> Self {
        Self::new(4002, format!("The incoming TDS stream is incorrect: {what}."))
    }

    /// Whether it rolls the transaction back, whatever `XACT_ABORT` says: a deadlock, or a failed
    /// conversion.
    pub fn ends_transaction(&self) -> bool {
        matches!(self.number, 245 | 1205)
    }

    /// Whether the statements after the failed one still run.
    pub fn spares_batch(&self) -> bool {
        matches!(
            self.number,
            515 | 544
                | 1222
                | 1223
                | 2601
                | 2627
                | 2628
                | 2812
                | 3701
                | 3902
                | 3903
                | 8115
                | 8134
                | 8179
        )
    }
}
