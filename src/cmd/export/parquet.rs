//! Parquet, a row group at a time.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, ZstdLevel};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;

use super::row::{COLUMNS, Row, Value};

/// A row group is held in memory until it has this many rows, or this much text.
const MAX_GROUP_ROWS: usize = 65_536;
const MAX_GROUP_BYTES: usize = 64 << 20;

pub fn write(out: impl Write + Send, rows: impl Iterator<Item = Row>) -> io::Result<()> {
    write_groups(out, rows).map_err(|error| match error {
        ParquetError::External(cause) => {
            cause.downcast::<io::Error>().map_or_else(io::Error::other, |cause| *cause)
        }
        error => io::Error::other(error),
    })
}

fn write_groups(out: impl Write + Send, rows: impl Iterator<Item = Row>) -> Result<()> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_created_by(format!("sqlhop version {}", env!("CARGO_PKG_VERSION")));
    let schema = Arc::new(parse_message_type(&schema())?);
    let mut file = SerializedFileWriter::new(out, schema, Arc::new(properties.build()))?;
    let mut rows = rows.peekable();
    while rows.peek().is_some() {
        let mut columns: Vec<Cells> = COLUMNS.iter().map(|_| Cells::default()).collect();
        let mut bytes = 0;
        for row in rows.by_ref().take(MAX_GROUP_ROWS) {
            for (cells, (_, value)) in columns.iter_mut().zip(COLUMNS) {
                bytes += cells.push(value(&row));
            }
            if bytes > MAX_GROUP_BYTES {
                break;
            }
        }
        let mut group = file.next_row_group()?;
        for cells in columns {
            let Some(mut column) = group.next_column()? else { break };
            cells.write(&mut column)?;
            column.close()?;
        }
        group.close()?;
    }
    file.close().map(drop)
}

fn schema() -> String {
    let blank = Row::default();
    let field = |(name, value): &(&str, fn(&Row) -> Value<'_>)| match value(&blank) {
        Value::Text(_) => format!("optional binary {name} (STRING);"),
        Value::Integer(_) => format!("optional int64 {name};"),
        Value::Seconds(_) => format!("optional double {name};"),
        Value::Flag(_) => format!("optional boolean {name};"),
        Value::Time(_) => format!("optional int64 {name} (TIMESTAMP(MICROS, true));"),
    };
    format!("message exchange {{ {} }}", COLUMNS.iter().map(field).collect::<String>())
}

/// One column of a row group. Only the list for the column's type is ever filled.
#[derive(Default)]
struct Cells {
    /// 1 for a value and 0 for a null.
    levels: Vec<i16>,
    texts: Vec<ByteArray>,
    integers: Vec<i64>,
    doubles: Vec<f64>,
    flags: Vec<bool>,
}

impl Cells {
    /// Gives the bytes of text that this added.
    fn push(&mut self, value: Value<'_>) -> usize {
        let is_null =
            matches!(value, Value::Text("") | Value::Integer(None) | Value::Seconds(None));
        self.levels.push(i16::from(!is_null));
        match value {
            Value::Text("") | Value::Integer(None) | Value::Seconds(None) => {}
            // Most text repeats the row before, and can share its bytes.
            Value::Text(text) => match self.texts.last() {
                Some(last) if last.data() == text.as_bytes() => self.texts.push(last.clone()),
                _ => {
                    self.texts.push(text.into());
                    return text.len();
                }
            },
            Value::Integer(Some(n)) => self.integers.push(n),
            Value::Seconds(Some(seconds)) => self.doubles.push(seconds),
            Value::Flag(flag) => self.flags.push(flag),
            Value::Time(time) => self.integers.push(time.as_microsecond()),
        }
        0
    }

    fn write(&self, column: &mut SerializedColumnWriter<'_>) -> Result<usize> {
        let levels = Some(&self.levels[..]);
        match column.untyped() {
            ColumnWriter::ByteArrayColumnWriter(w) => w.write_batch(&self.texts, levels, None),
            ColumnWriter::Int64ColumnWriter(w) => w.write_batch(&self.integers, levels, None),
            ColumnWriter::DoubleColumnWriter(w) => w.write_batch(&self.doubles, levels, None),
            ColumnWriter::BoolColumnWriter(w) => w.write_batch(&self.flags, levels, None),
            _ => Err(ParquetError::General("a column's type is not in the schema".into())),
        }
    }
}
