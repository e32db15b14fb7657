//! All that a request's bytes say about keys: the values that it carries, and what it returns.

use foldhash::{HashMap, HashSet};
use sqlhop_sql::TokenKind;
use sqlhop_tds::Dialect;

use super::columns::{Column, ColumnName, Target, Targets};
use super::linker::MAX_KEYS;
use super::places::{self, Sent, Spot, key_in, literals};
use super::returned::{self, ResultSet};
use super::scopes::{Scopes, Table};
use crate::record::{Call, CallKind, Exchange, Key, Text};
use crate::settings::contains;

/// How deep strings that are run as SQL are followed. A trace's call is one deep already.
const MAX_NESTING: usize = 2;
/// What makes rows out of a string.
const UNPACKERS: [&str; 4] = ["OPENJSON", "OPENXML", "STRING_SPLIT", "nodes"];
/// What a column ends in that tells which table another column of its row points to.
const KIND_ENDINGS: [&str; 8] =
    ["type", "typeid", "type_id", "kind", "class", "entity", "table", "table_name"];

/// What one call sends and asks for.
#[derive(Default)]
pub struct Reading {
    pub values: Vec<Carried>,
    /// The lasting tables that it inserts into.
    pub inserts: Vec<Table>,
    pub results: Vec<ResultSet>,
    /// It sends rows that are not read here: in a table-valued parameter, in JSON or XML, or in
    /// SQL that it puts together.
    pub packed: bool,
}

/// A value that could be a key.
pub struct Carried {
    pub key: Key,
    /// `None` inside bulk data or a string, where it can be neither linked nor replaced.
    pub spot: Option<Spot>,
    pub column: Option<Column>,
    /// It is a value of a new row, and not one that is set or searched for.
    pub inserted: bool,
    /// What its row says it is about, as an audit table's `entity_type` does. Mostly empty.
    pub kind: Text,
}

/// Reads each call of a batch or an RPC.
pub fn read(recorded: &Exchange, body: &[u8], dialect: Dialect) -> Vec<Reading> {
    let sent = places::calls(recorded.kind, body, dialect);
    recorded.calls.iter().zip(&sent).map(|(call, sent)| read_call(call, sent)).collect()
}

/// The different values of a bulk load into `table`, in the columns that are `wanted`. `None` if
/// it cannot be read, or has too many.
pub fn read_bulk(
    table: &Table,
    body: &[u8],
    dialect: Dialect,
    wanted: impl Fn(&Column) -> bool,
) -> Option<Vec<Carried>> {
    let data = sqlhop_tds::table::Table::parse_bulk(body, dialect).ok()?;
    let mut columns = Vec::new();
    for sent in &data.columns {
        let name = Some(sent.name.to_string()).filter(|name| !name.is_empty())?;
        columns.push((Some(Column::named(Some(table), &name)).filter(&wanted), &sent.info));
    }
    let mut values = HashSet::default();
    for row in data.rows() {
        for ((column, info), value) in columns.iter().zip(row) {
            let Some((column, bytes)) = column.as_ref().zip(value.bytes()) else { continue };
            values.extend(Key::of_value(info.id, info.scale, &bytes).map(|key| (column, key)));
        }
        if values.len() > MAX_KEYS {
            return None;
        }
    }
    let carried = |(column, key): (&Column, Key)| {
        let column = Some(column.clone());
        Carried { key, spot: None, column, inserted: true, kind: Text::default() }
    };
    Some(values.into_iter().map(carried).collect())
}

/// A reading under way.
#[derive(Default)]
struct Reader {
    reading: Reading,
    /// The row of each value, and the kind of each row.
    rows: Vec<Option<(usize, usize)>>,
    kinds: HashMap<(usize, usize), Text>,
}

fn read_call(call: &Call, sent: &Sent<'_>) -> Reading {
    let mut reader = Reader::default();
    // A call by handle has only its pattern, which keeps the names and drops the literals.
    let carried = sent.text();
    let text = Scopes::of(if carried.is_empty() { &call.pattern } else { &carried });
    let targets = reader.text(&text, 0);
    let procedure = call.pattern.strip_prefix('<').and_then(Table::parse);
    let numbering = Numbering::of(call, &text);
    let declared = sent.declared();
    for (place, param) in sent.params().iter().enumerate() {
        reader.reading.packed |= param.table.is_some();
        let own_name = Some(param.name.to_string()).filter(|name| !name.is_empty());
        let name = own_name.or_else(|| declared.get(place).cloned()).unwrap_or_default();
        let target = match (&procedure, &numbering) {
            (Some(procedure), _) => {
                let column = match name.is_empty() {
                    true => Column::nth(Some(procedure), place),
                    false => Column::named(Some(procedure), &name),
                };
                Some(Target { column, row: (0, 0), inserted: false })
            }
            (None, Some(numbering)) if name.is_empty() => numbering.target(place, &targets),
            (None, _) => targets.of_variable(&name).cloned(),
        };
        let spot = Spot { literal: false, place: place as u32 };
        reader.add(key_in(param), Some(spot), target.as_ref(), || param.text());
    }
    let Reader { mut reading, rows, kinds } = reader;
    for (value, row) in reading.values.iter_mut().zip(rows) {
        value.kind = row.and_then(|row| kinds.get(&row).cloned()).unwrap_or_default();
    }
    reading
}

impl Reader {
    /// Reads the literals of a text, and of the strings that it runs.
    fn text(&mut self, text: &Scopes<'_>, depth: usize) -> Targets {
        let mut targets = Targets::of(text);
        let (inserts, results) = returned::of(text, &targets);
        self.reading.inserts.extend(inserts);
        self.reading.results.extend(results);
        self.reading.packed |= text.tokens.iter().any(|token| token.is_any(&UNPACKERS));
        self.reading.packed |= targets.runs_variable;
        if depth < MAX_NESTING {
            for sql in std::mem::take(&mut targets.nested) {
                let nested = self.text(&Scopes::of(&sql), depth + 1);
                targets.include(&nested);
            }
        }
        for (literal, place) in literals(&text.tokens).zip(0..) {
            let spot = (depth == 0).then_some(Spot { literal: true, place });
            let written = || Some(text.tokens[literal.at].unquoted().into_owned());
            self.add(literal.key, spot, targets.of_literal(literal.at), written);
        }
        targets
    }

    fn add(
        &mut self,
        key: Option<Key>,
        spot: Option<Spot>,
        target: Option<&Target>,
        written: impl FnOnce() -> Option<String>,
    ) {
        let tells_kind = target.filter(|target| tells_kind(&target.column));
        if let Some(target) = tells_kind {
            let kind = key.as_ref().and_then(Key::text).or_else(written).unwrap_or_default();
            self.kinds.entry(target.row).or_insert(kind.into());
        }
        if let Some(key) = key {
            let column = target.map(|target| target.column.clone());
            let inserted = target.is_some_and(|target| target.inserted);
            self.reading.values.push(Carried {
                key,
                spot,
                column,
                inserted,
                kind: Text::default(),
            });
            self.rows.push(target.filter(|_| tells_kind.is_none()).map(|target| target.row));
        }
    }
}

fn tells_kind(column: &Column) -> bool {
    let ColumnName::Given(name) = &column.name else { return false };
    let ends_in = |end: &str| {
        let tail = name.len().checked_sub(end.len()).and_then(|at| name.get(at..));
        tail.is_some_and(|tail| tail.eq_ignore_ascii_case(end))
    };
    KIND_ENDINGS.into_iter().any(ends_in)
}

/// How a driver that sends parameters without names has named them: from `@P0` or from `@P1`.
struct Numbering {
    first: usize,
    /// Of a pattern that shows only the first of several rows.
    row_len: usize,
}

impl Numbering {
    fn of(call: &Call, text: &Scopes<'_>) -> Option<Self> {
        let folded = |part| call.kind == CallKind::Execute && contains(&call.pattern, part);
        // A pattern leaves out the parameters of a list, so the later ones cannot be counted to.
        if folded("IN (?)") || folded("OR ...") {
            return None;
        }
        let variables = text.tokens.iter().filter(|token| token.kind == TokenKind::Variable);
        let numbers = variables.filter_map(|t| t.text.get(2..)?.parse::<u16>().ok());
        let first = usize::from(numbers.clone().min()?);
        let last = usize::from(numbers.max()?);
        Some(Self { first, row_len: if folded(", ...") { last - first + 1 } else { usize::MAX } })
    }

    fn target(&self, place: usize, targets: &Targets) -> Option<Target> {
        let name = format!("@p{}", self.first + place % self.row_len);
        let mut target = targets.of_variable(&name)?.clone();
        target.row.1 += place / self.row_len;
        Some(target)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_run_of_words_is_read_and_every_literal_is_kept() {
        let words: Vec<_> =
            "INSERT MERGE UPDATE SELECT EXEC sp_executesql VALUES OUTPUT INTO FROM \
            TOP IN NOT CAST MAX AS WITH UNION SET t @v 7 7 - = , . * ; ( ( ) )"
                .split_whitespace()
                .collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: Vec<_> =
                (0..random.usize(..12)).filter_map(|_| random.choice(&words)).copied().collect();
            let sql = text.join(" ");
            let mut reader = Reader::default();
            reader.text(&Scopes::of(&sql), 0);
            assert_eq!(reader.reading.values.len(), sql.matches('7').count(), "{sql}");
        }
    }
}
