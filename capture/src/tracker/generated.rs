//! Picks out of a call's response what may be a key that the server generated.

use smallvec::SmallVec;
use sqlhop_tds::token::Token;

use crate::keys::returns_keys;
use crate::record::{Access, Call, CallKind, Key, Position};

/// Of one call. SQL Server's 2,100 parameters keep an ORM's insert below it.
const MAX_ROWS: u32 = 4096;
const MAX_VALUES: usize = 8 * MAX_ROWS as usize;

#[derive(Default)]
pub(super) struct Generated {
    /// Whether the decoder is to give values.
    pub watching: bool,
    /// The values of the row or the return value that is under way.
    values: SmallVec<[(u32, Key); 1]>,
    rows: u32,
    /// Where the result set in hand began: in rows, and in the call's keys.
    set: (u32, usize),
}

impl Generated {
    /// A read may fetch the key of a row that was just added, so its first value is looked at too.
    pub fn start(call: &Call) -> Self {
        let watching = match call.access {
            Access::Read => !call.table.is_empty() || returns_keys(&call.pattern),
            Access::TempWrite => false,
            Access::Unknown | Access::Write => true,
        };
        Self { watching, ..Self::default() }
    }

    /// `first_output` is the ordinal of the call's first parameter that is not a system
    /// procedure's own.
    pub fn token(&mut self, token: &Token<'_>, call: &mut Call, first_output: usize) {
        match *token {
            Token::Value(cell) => {
                let key = Key::of_value(cell.type_id, cell.scale, cell.bytes);
                self.values.extend(key.map(|key| (cell.column as u32, key)));
            }
            Token::Columns { .. } => {
                self.set = (self.rows, call.keys.as_ref().map_or(0, |keys| keys.generated.len()));
            }
            Token::Row => self.row(call),
            Token::ReturnStatus(status @ 1..) if call.kind == CallKind::Procedure => {
                add(call, 0, [(Position::STATUS, Key::Number(status.into()))]);
            }
            Token::ReturnValue { ordinal, integer } => {
                let key = integer.map(Key::Number).or(self.values.pop().map(|value| value.1));
                if let Some(output) = usize::from(ordinal).checked_sub(first_output) {
                    add(call, 0, key.map(|key| (Position::STATUS + 1 + output as u32, key)));
                }
            }
            _ => {}
        }
    }

    fn row(&mut self, call: &mut Call) {
        // Only an `OUTPUT` clause gives keys by the row, and in several columns.
        let asked = self.rows > self.set.0 + 1 || returns_keys(&call.pattern);
        if self.rows == MAX_ROWS || self.rows > self.set.0 && !asked {
            self.watching = false;
            if let Some(keys) = call.keys.as_mut().filter(|_| !asked) {
                keys.generated.truncate(self.set.1);
            }
            call.keys.take_if(|keys| keys.generated.is_empty());
            return;
        }
        let values = self.values.drain(..).filter(|(column, _)| asked || *column == 0);
        add(call, self.rows, values);
        self.rows += 1;
    }
}

/// Even with no values, the call is marked as one that was looked at.
fn add(call: &mut Call, row: u32, values: impl IntoIterator<Item = (u32, Key)>) {
    let generated = &mut call.keys.get_or_insert_default().generated;
    let values = values.into_iter().take(MAX_VALUES.saturating_sub(generated.len()));
    generated.extend(values.map(|(column, key)| (Position { row, column }, key)));
}
