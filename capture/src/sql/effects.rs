//! What a statement may do, judged by its keywords.
//!
//! Nearly every T-SQL statement starts with a reserved word, which cannot be a bare name, so no
//! parse is needed. Every doubt is settled towards "may write": a read-only replay rests on this.

use sqlhop_tds::request::Proc;

use super::references::{Name, executed};
use super::{Lexer, MAX_NESTING, Token, TokenKind};
use crate::record::{Access, CallKind};

/// A batch that starts with any other word calls a procedure of that name.
const OPENERS: [&str; 33] = [
    "SELECT",
    "INSERT",
    "UPDATE",
    "DELETE",
    "MERGE",
    "WITH",
    "SET",
    "IF",
    "BEGIN",
    "COMMIT",
    "ROLLBACK",
    "SAVE",
    "EXEC",
    "EXECUTE",
    "DECLARE",
    "USE",
    "CREATE",
    "ALTER",
    "DROP",
    "TRUNCATE",
    "WHILE",
    "PRINT",
    "RAISERROR",
    "THROW",
    "WAITFOR",
    "RETURN",
    "OPEN",
    "FETCH",
    "CLOSE",
    "DEALLOCATE",
    "READTEXT",
    "GRANT",
    "REVOKE",
];

const METADATA_PROCEDURES: [&str; 14] = [
    "sp_columns",
    "sp_datatype_info",
    "sp_describe_first_result_set",
    "sp_describe_parameter_encryption",
    "sp_describe_undeclared_parameters",
    "sp_fkeys",
    "sp_pkeys",
    "sp_reset_connection",
    "sp_server_info",
    "sp_special_columns",
    "sp_sproc_columns",
    "sp_statistics",
    "sp_tablecollations",
    "sp_tables",
];

/// Whether an unqualified name is one of the system procedures that drivers call by themselves,
/// all of which only read.
pub fn is_metadata_procedure(name: &str) -> bool {
    let name = ["_90", "_100"].iter().find_map(|v| name.strip_suffix(v)).unwrap_or(name);
    METADATA_PROCEDURES.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// A statement that bears on commits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// To a lasting table.
    Write,
    MayWrite,
    Begin,
    Commit,
    Rollback,
    /// `SET IMPLICIT_TRANSACTIONS`.
    Implicit(bool),
}

pub type Steps = smallvec::SmallVec<[Step; 16]>;

#[derive(Default)]
pub(super) struct Effects {
    pub access: Access,
    pub steps: Steps,
    pub hides_commits: bool,
    pub plain_dml: bool,
    written: String,
    read: String,
    /// The transaction statement that names the batch.
    chief_control: Option<CallKind>,
    /// The kind of the housekeeping seen, and whether there is more than housekeeping.
    chore: Option<CallKind>,
    works: bool,
    branches: bool,
    /// A SELECT or a SET that would belong to the current DML statement.
    select_is_due: bool,
    set_is_due: bool,
}

pub(super) fn of(tokens: &[Token<'_>], nesting: usize) -> Effects {
    let mut effects = Effects { access: Access::Read, ..Effects::default() };
    let body = &tokens[tokens.iter().take_while(|t| t.text == ";").count()..];
    match body {
        [] | [Token { text: "(", .. }, ..] => {}
        [first, ..] if first.is_any(&OPENERS) => {
            effects.plain_dml = first.is_any(&["INSERT", "UPDATE", "DELETE", "MERGE"]);
        }
        _ => effects.execute(body, nesting),
    }
    let mut depth = 0usize;
    for (at, token) in body.iter().enumerate() {
        match token.kind {
            TokenKind::Symbol if token.text == "(" => depth += 1,
            TokenKind::Symbol if token.text == ")" => depth = depth.saturating_sub(1),
            // Joined to another statement, @@ROWCOUNT and its kin would change their meaning.
            TokenKind::Variable if token.text.starts_with("@@") => effects.plain_dml = false,
            TokenKind::Word => {
                let previous = at.checked_sub(1).map_or("", |i| body[i].text);
                if !effects.word(token, previous, &body[at + 1..], depth, nesting) {
                    break;
                }
            }
            _ => {}
        }
    }
    effects.hides_commits |= effects.branches && effects.steps.contains(&Step::Write);
    effects
}

impl Effects {
    pub fn kind(&self) -> CallKind {
        self.chief_control.or(self.chore).filter(|_| !self.works).unwrap_or(CallKind::Batch)
    }

    pub fn table(&self) -> &str {
        if self.written.is_empty() { &self.read } else { &self.written }
    }

    /// False if the rest of the text is a definition, and does not run.
    fn word(
        &mut self,
        word: &Token<'_>,
        previous: &str,
        rest: &[Token<'_>],
        depth: usize,
        nesting: usize,
    ) -> bool {
        let mut upper = [0; "IMPLICIT_TRANSACTIONS".len()];
        let Some(upper) = upper.get_mut(..word.text.len()) else { return true };
        upper.copy_from_slice(word.text.as_bytes());
        upper.make_ascii_uppercase();
        let after = |words: &[&str]| words.iter().any(|w| w.eq_ignore_ascii_case(previous));
        let before = |words: &[&str]| rest.first().is_some_and(|t| t.is_any(words));
        match &*upper {
            b"FROM" | b"JOIN" if self.read.is_empty() => self.read = Name::at(rest).written(),
            b"VALUES" => self.select_is_due = false,
            b"SELECT" => {
                let joined = after(&["UNION", "ALL", "EXCEPT", "INTERSECT"]);
                self.plain_dml &= depth > 0 || joined || std::mem::take(&mut self.select_is_due);
                self.works = true;
            }
            b"SET" if std::mem::take(&mut self.set_is_due) => {}
            b"SET" if rest.first().is_some_and(|t| t.kind == TokenKind::Variable) => self.other(),
            b"SET" | b"USE" if depth == 0 => self.housekeeping(CallKind::Settings),

            // A cursor's FOR UPDATE, a join hint, a foreign key's action, and MERGE's clauses.
            b"UPDATE" if after(&["FOR"]) => {}
            b"MERGE" if before(&["JOIN", "UNION"]) => {}
            b"UPDATE" | b"DELETE" if after(&["ON"]) && before(&["CASCADE", "NO", "SET"]) => {}
            b"INSERT" | b"UPDATE" | b"DELETE" if after(&["THEN"]) => {
                self.set_is_due = before(&["SET"])
            }
            b"INSERT" if before(&["BULK"]) => {
                // It writes nothing itself: the bulk load that follows does.
                let steps = self.steps.len();
                self.write(&rest[1..]);
                self.steps.truncate(steps);
                self.plain_dml = false;
            }
            b"INSERT" | b"UPDATE" | b"DELETE" | b"MERGE" => {
                (self.select_is_due, self.set_is_due) = (word.is("INSERT"), word.is("UPDATE"));
                self.write(target(rest));
            }
            b"INTO" if after(&["INSERT", "MERGE"]) => {}
            // FETCH's variables, or OUTPUT's table variable.
            b"INTO" if rest.first().is_some_and(|t| t.kind == TokenKind::Variable) => {}
            b"INTO" => drop(self.write(rest)),
            b"NEXT" if before(&["VALUE"]) => self.access = Access::Write,

            b"CREATE" | b"ALTER" | b"DROP" | b"TRUNCATE" => return self.define(word, rest),
            b"GRANT" | b"DENY" | b"REVOKE" | b"WRITETEXT" | b"UPDATETEXT" | b"BACKUP"
            | b"RESTORE" => {
                self.other();
                self.write(&[]);
            }
            b"EXEC" | b"EXECUTE" => self.execute(executed(rest), nesting),
            b"DBCC" | b"KILL" | b"SHUTDOWN" | b"RECONFIGURE" | b"CHECKPOINT" | b"SETUSER"
            | b"DUMP" | b"LOAD" | b"OPENQUERY" | b"OPENROWSET" | b"OPENDATASOURCE" | b"RECEIVE"
            | b"CONVERSATION" | b"TRIGGER" => self.unknown(),
            b"DIALOG" if after(&["BEGIN"]) => self.unknown(),
            b"ADD" if before(&["SIGNATURE", "COUNTER", "SENSITIVITY"]) => self.unknown(),
            b"RENAME" if before(&["OBJECT", "DATABASE"]) => self.unknown(),

            b"BEGIN" if before(&["TRAN", "TRANSACTION", "DISTRIBUTED"]) => {
                self.controls(CallKind::Begin)
            }
            b"IMPLICIT_TRANSACTIONS" if before(&["ON", "OFF"]) => {
                self.steps.push(Step::Implicit(before(&["ON"])))
            }
            b"COMMIT" => self.controls(CallKind::Commit),
            b"ROLLBACK" => self.controls(CallKind::Rollback),
            b"IF" if rest.first().is_some_and(|t| t.is("EXISTS")) && after(&["TABLE"]) => {}
            b"IF" | b"WHILE" | b"GOTO" | b"CATCH" => {
                (self.branches, self.plain_dml) = (true, false)
            }
            b"BEGIN" => self.plain_dml = false,
            b"DECLARE" | b"PRINT" | b"RAISERROR" | b"THROW" | b"WAITFOR" | b"RETURN" | b"SAVE"
            | b"OPEN" | b"FETCH" | b"CLOSE" | b"DEALLOCATE" | b"READTEXT" | b"REVERT"
            | b"SCOPE_IDENTITY" => self.other(),
            _ => {}
        }
        true
    }

    fn other(&mut self) {
        (self.works, self.plain_dml) = (true, false);
    }

    fn unknown(&mut self) {
        self.other();
        self.steps.push(Step::MayWrite);
        (self.access, self.hides_commits) = (self.access.max(Access::Unknown), true);
    }

    fn housekeeping(&mut self, kind: CallKind) {
        self.plain_dml = false;
        self.chore = self.chore.filter(|&seen| seen != CallKind::Settings).or(Some(kind));
    }

    fn controls(&mut self, kind: CallKind) {
        self.plain_dml = false;
        self.steps.extend(match kind {
            // Whether it ran is not known, and a transaction wrongly taken as open would stay so.
            CallKind::Begin => (!self.branches).then_some(Step::Begin),
            CallKind::Commit => Some(Step::Commit),
            _ => Some(Step::Rollback),
        });
        self.chief_control =
            self.chief_control.filter(|&seen| seen != CallKind::Begin).or(Some(kind));
    }

    /// Notes a write to the table that `target` starts with.
    fn write(&mut self, target: &[Token<'_>]) -> Access {
        let access = if is_temporary(target) { Access::TempWrite } else { Access::Write };
        (self.access, self.works) = (self.access.max(access), true);
        if access == Access::Write {
            if self.written.is_empty() {
                self.written = Name::at(target).written();
            }
            self.steps.push(Step::Write);
        }
        access
    }

    fn define(&mut self, verb: &Token<'_>, rest: &[Token<'_>]) -> bool {
        self.other();
        let [object, rest @ ..] = rest else { return true };
        if !object.is("TABLE") {
            let on =
                rest.iter().take(4).position(|t| t.is("ON")).map_or(&[][..], |at| &rest[at + 1..]);
            let index = std::iter::once(object).chain(rest).take(3).any(|t| t.is("INDEX"));
            self.write(if index { on } else { &[] });
            let module = object.is_any(&["PROC", "PROCEDURE", "FUNCTION", "TRIGGER", "VIEW", "OR"]);
            return verb.is("DROP") || !module;
        }
        let mut tables = match rest {
            [a, b, rest @ ..] if a.is("IF") && b.is("EXISTS") => rest,
            rest => rest,
        };
        while self.write(tables) == Access::TempWrite
            && let [Token { text: ",", .. }, more @ ..] = &tables[Name::at(tables).0.len()..]
        {
            tables = more;
        }
        true
    }

    /// A call of what `callee` starts with: a procedure, or a bracketed string.
    fn execute(&mut self, callee: &[Token<'_>], nesting: usize) {
        let name = Name::at(callee);
        let system = name.system_procedure().unwrap_or_default();
        let (text, after) = match (Proc::from_name(&system), &callee[name.0.len()..]) {
            (Some(Proc::Unprepare | Proc::CursorUnprepare), _) => {
                return self.housekeeping(CallKind::Unprepare);
            }
            (Some(Proc::CursorClose), _) => return self.housekeeping(CallKind::CursorClose),
            _ if is_metadata_procedure(&system) => return self.housekeeping(CallKind::Metadata),
            (Some(Proc::ExecuteSql), [text, after @ ..]) => (text, after),
            (None, [Token { text: "(", .. }, text, Token { text: ")", .. }, after @ ..])
                if name.0.is_empty() =>
            {
                (text, after)
            }
            _ => return self.unknown(),
        };
        let elsewhere = after.first().is_some_and(|t| t.is_any(&["AT", "AS", "+"]));
        if text.kind != TokenKind::String || elsewhere || nesting == MAX_NESTING {
            return self.unknown();
        }
        let text = text.unquoted();
        let inner = of(&Lexer::new(&text).collect::<Vec<_>>(), nesting + 1);
        self.other();
        self.access = self.access.max(inner.access);
        self.hides_commits |= inner.hides_commits;
        self.steps.extend(inner.steps);
    }
}

/// Passes over what may stand between a DML verb and its table.
fn target<'t, 'a>(tokens: &'t [Token<'a>]) -> &'t [Token<'a>] {
    let tokens = match tokens {
        [top, Token { text: "(", .. }, _, Token { text: ")", .. }, rest @ ..] if top.is("TOP") => {
            rest
        }
        rest => rest,
    };
    &tokens[tokens.iter().take_while(|t| t.is_any(&["PERCENT", "INTO", "FROM"])).count()..]
}

fn is_temporary(target: &[Token<'_>]) -> bool {
    /// How far ahead a lasting table is looked for that has the temporary name as its alias.
    const REACH: usize = 256;
    let Some(first) = target.first() else { return false };
    let local = first.kind == TokenKind::Variable
        || Name::at(target).0.last().is_some_and(|last| last.unquoted().starts_with('#'));
    let aliased = || {
        target[..target.len().min(REACH)].windows(3).any(|w| {
            w[2].is(first.text)
                && (w[1].is("AS") || w[1].is_name() && w[0].is_any(&["FROM", "JOIN", "."]))
        })
    };
    local && !aliased()
}
