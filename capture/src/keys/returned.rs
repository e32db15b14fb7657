//! What the columns of a statement's answer hold.

use std::cell::RefCell;
use std::ops::Range;

use sqlhop_sql::{Token, TokenKind};

use super::columns::{Column, Targets, column_at};
use super::scopes::{Scopes, Table};
use crate::memo::Memo;
use crate::settings::contains;

const IDENTITY_FUNCTIONS: [&str; 3] = ["SCOPE_IDENTITY", "@@IDENTITY", "IDENT_CURRENT"];

/// Whether a statement asks for what the server generated: by an `OUTPUT` clause, or by
/// `SCOPE_IDENTITY()` and its kin.
pub fn returns_keys(pattern: &str) -> bool {
    thread_local!(static ANSWERS: RefCell<Memo<bool>> = RefCell::default());
    let search = || {
        IDENTITY_FUNCTIONS.iter().any(|word| contains(pattern, word))
            || contains(pattern, "OUTPUT") && contains(pattern, "inserted")
    };
    ANSWERS.with_borrow_mut(|memo| memo.get(pattern.as_bytes(), search))
}

/// One item of a `SELECT` or of an `OUTPUT` clause.
#[derive(Clone, Debug, PartialEq)]
pub enum Returned {
    /// The identity of the last insert: into this table, or else into one of an earlier request.
    Identity(Option<Table>),
    /// A column, or its highest value.
    Column(Column),
    /// Every column of a table.
    All(Table),
    Other,
}

/// What a `SELECT` or an `OUTPUT` clause returns.
#[derive(Clone, Debug, PartialEq)]
pub struct ResultSet {
    pub items: Vec<Returned>,
    /// How many rows the write before it lists, and so how many it is likely to have.
    pub rows: usize,
}

/// The tables that a text inserts into and the results that it returns, both in order.
pub(super) fn of(text: &Scopes<'_>, targets: &Targets) -> (Vec<Table>, Vec<ResultSet>) {
    let mut inserts = Vec::new();
    let mut sets = Vec::new();
    let mut rows = 1;
    for (at, token) in text.tokens.iter().enumerate() {
        let number = text.scope_at(at);
        let scope = &text.all[number];
        let writes = ["INSERT", "UPDATE", "DELETE", "MERGE"].contains(&scope.verb);
        if token.is("INSERT") {
            inserts.extend(text.table(number).filter(|table| !table.is_temporary()).cloned());
        }
        if writes {
            rows = targets.rows.get(&number).map_or(1, |&rows| rows.max(1));
        } else if scope.feeds.is_some() {
            rows = targets.rows.get(&number).copied().unwrap_or(rows);
        }
        let items = if token.is("OUTPUT") && writes {
            text.items(at + 1)
        } else if token.is("SELECT") && scope.outer.or(scope.feeds).is_none() {
            text.items(text.select_list(at))
        } else {
            continue;
        };
        let stored = items.last().is_some_and(|item| text.is(item.end, "INTO"));
        let first = items.first().and_then(|item| text.tokens.get(item.clone()));
        let assigns = matches!(
            first,
            Some([Token { kind: TokenKind::Variable, .. }, Token { text: "=", .. }, ..])
        );
        if !stored && !assigns {
            let items = items.into_iter().map(|item| returned(text, item, inserts.last()));
            sets.push(ResultSet { items: items.collect(), rows });
        }
    }
    (inserts, sets)
}

fn returned(text: &Scopes<'_>, mut item: Range<usize>, inserted: Option<&Table>) -> Returned {
    let tokens = text.tokens.get(item.clone()).unwrap_or_default();
    if tokens.iter().any(|token| token.is_any(&IDENTITY_FUNCTIONS)) {
        return Returned::Identity(inserted.cloned());
    }
    if text.is(item.start, "MAX") && text.is(item.start + 1, "(") {
        item = item.start + 1..text.past(item.start + 1);
    }
    match text.core(item) {
        Some(at) if text.is(at, "*") => {
            text.table_of_column(at).cloned().map_or(Returned::Other, Returned::All)
        }
        Some(at) if text.tokens[at].is_identifier() => Returned::Column(column_at(text, at)),
        _ => Returned::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_of_each_result_is_known() {
        for (sql, expected) in [
            ("INSERT t (a) OUTPUT inserted.id, 1 VALUES (1), (2)", "2: t.id -"),
            ("INSERT t DEFAULT VALUES SELECT CAST(SCOPE_IDENTITY() AS int)", "1: identity(t)"),
            ("SELECT @@IDENTITY AS id; SELECT @x = 1", "1: identity()"),
            (
                "SELECT TOP (1) [o].[Id] AS n, COUNT(*) FROM s.orders o ORDER BY 1",
                "1: s.orders.Id -",
            ),
            (
                "SELECT MAX(id) FROM t WHERE a IN (SELECT b FROM u) SELECT * FROM u",
                "1: t.id; 1: u.*",
            ),
            (
                "INSERT t OUTPUT inserted.id INTO @k VALUES (1), (2); \
                 SELECT x.id FROM @k k JOIN t x ON x.id = k.id",
                "2: t.id",
            ),
        ] {
            let text = Scopes::of(sql);
            let item = |item: &Returned| match item {
                Returned::Identity(table) => {
                    format!("identity({})", table.clone().unwrap_or_default())
                }
                Returned::Column(column) => column.to_string(),
                Returned::All(table) => format!("{table}.*"),
                Returned::Other => "-".into(),
            };
            let set = |set: &ResultSet| {
                format!(
                    "{}: {}",
                    set.rows,
                    set.items.iter().map(item).collect::<Vec<_>>().join(" ")
                )
            };
            let sets: Vec<_> = of(&text, &Targets::of(&text)).1.iter().map(set).collect();
            assert_eq!(sets.join("; "), expected, "{sql}");
        }
    }
}
