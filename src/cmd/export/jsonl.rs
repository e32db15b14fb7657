//! JSON Lines: an object per row.

use std::io::{self, BufWriter, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::row::{COLUMNS, Row, Value};
use crate::text::escape_json;

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(Some(COLUMNS.len()))?;
        for (name, value) in COLUMNS {
            match value(self) {
                Value::Text(text) => {
                    object.serialize_entry(name, &Some(text).filter(|text| !text.is_empty()))
                }
                Value::Integer(n) => object.serialize_entry(name, &n),
                Value::Seconds(seconds) => object.serialize_entry(name, &seconds),
                Value::Flag(flag) => object.serialize_entry(name, &flag),
                Value::Time(time) => object.serialize_entry(name, &format_args!("{time:.6}")),
            }?;
        }
        object.end()
    }
}

pub fn write(out: impl Write, rows: impl Iterator<Item = Row>) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    for row in rows {
        writeln!(out, "{}", escape_json(serde_json::to_string(&row)?))?;
    }
    out.flush()
}
