//! What an application is written with, as far as its login and its SQL show.
//!
//! Another framework's code is worse than none, so a framework is named only on a mark that
//! nothing else leaves, or on its style of SQL over its own driver. In doubt, it is the driver.

use foldhash::HashSet;
use sqlhop_capture::record::{Call, CallKind, LoginOptions};
use sqlhop_sql::{Lexer, Token, TokenKind};

use super::known::Framework::{self, *};

/// An application's first statements are looked at, up to this many distinct ones.
const EXAMINED: usize = 512;

/// What one application has shown of itself.
#[derive(Default)]
pub struct Evidence {
    login: Framework,
    /// In small letters.
    application: String,
    /// Where the login names no driver: the driver, by how it names parameters.
    guess: Framework,
    seen: HashSet<u64>,
    /// How many distinct statements have each framework's mark, and how many its style.
    marks: [u32; Framework::ALL.len()],
    styles: [u32; Framework::ALL.len()],
    looks_for_tables: bool,
    uses_cursors: bool,
    writes_cursors: bool,
}

impl Evidence {
    pub fn new(login: Option<&LoginOptions>) -> Self {
        Self {
            login: login.map_or(Any, Framework::of_login),
            application: login.map(|login| login.application.to_lowercase()).unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn note(&mut self, call: &Call) {
        if self.seen.len() >= EXAMINED || self.seen.contains(&call.pattern.id()) {
            return;
        }
        self.seen.insert(call.pattern.id());
        let prepared = matches!(call.kind, CallKind::PrepareExecute | CallKind::Execute);
        self.guess = match self.guess {
            _ if call.pattern.contains("@P0") => Jdbc,
            Any if prepared && call.pattern.contains("@P1") => Odbc,
            guess => guess,
        };
        self.looks_for_tables |= call.pattern.contains("[INFORMATION_SCHEMA].[TABLES]")
            || call.pattern.starts_with("SELECT sys.objects.name FROM sys.objects");
        self.uses_cursors |= call.kind == CallKind::CursorFetch;
        self.writes_cursors |= call.kind == CallKind::CursorOperation;
        let sql = Sql::new(&call.pattern);
        for framework in Framework::ALL {
            self.marks[framework as usize] += u32::from(sql.has_mark_of(framework));
            self.styles[framework as usize] += u32::from(sql.has_style_of(framework));
        }
    }

    fn driver(&self) -> Framework {
        if self.login == Any { self.guess } else { self.login }
    }

    /// Whether a style counts for `framework` here.
    fn allows(&self, framework: Framework) -> bool {
        match framework {
            // Excel logs in under the same name, and sends what its user wrote.
            Access => ["office", "access"].iter().any(|name| self.application.contains(name)),
            _ => framework.fits(self.driver()),
        }
    }

    /// The framework whose style its SQL has most of, whatever the driver.
    pub fn by_style_alone(&self) -> Framework {
        let styles = |&it: &Framework| self.styles[it as usize];
        let styled = Framework::ALL.into_iter().rev().filter(|it| *it != Access && styles(it) > 0);
        styled.max_by_key(styles).unwrap_or_default()
    }

    /// Of the code that sends `patterns`. One application may use several.
    pub fn framework<'a>(&self, patterns: impl Iterator<Item = &'a str> + Clone) -> Framework {
        if self.login == Ssis {
            return Ssis;
        }
        // Packages of SSIS may log in under this name too, but do not write through cursors.
        if self.application == "microsoft sql server" && self.writes_cursors {
            return LinkedServer;
        }
        let author = |pattern: &str| {
            let sql = Sql::new(pattern);
            let styled = |&it: &Framework| self.allows(it) && sql.has_style_of(it);
            let marked = Framework::ALL.into_iter().find(|&it| sql.has_mark_of(it));
            marked.or_else(|| Framework::ALL.into_iter().find(styled))
        };
        if let Some(own) = patterns.clone().find_map(author) {
            return own;
        }
        let signs = |&it: &Framework| {
            self.marks[it as usize] + if self.allows(it) { self.styles[it as usize] } else { 0 }
        };
        let usual = Framework::ALL.into_iter().rev().filter(|it| signs(it) > 0).max_by_key(signs);
        let is_sql = |pattern: &&str| !pattern.starts_with("<sp_") && pattern.contains(' ');
        let mut texts = patterns.clone().filter(is_sql).peekable();
        let has_no_brackets = texts.peek().is_some() && texts.all(|text| !text.contains('['));
        match usual.unwrap_or(self.driver()) {
            // `to_sql` asks whether its table exists, and then sends a plain INSERT.
            Sqlalchemy
                if self.looks_for_tables
                    && patterns.clone().any(|it| it.starts_with("INSERT INTO ")) =>
            {
                Pandas
            }
            // Entity Framework brackets every name, so somebody wrote this by hand.
            EfCore | Ef6 if has_no_brackets => AdoNet,
            OleDb if self.uses_cursors => Ado,
            framework => framework,
        }
    }
}

/// One pattern, lexed.
struct Sql<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
}

impl<'a> Sql<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, tokens: Lexer::new(text).collect() }
    }

    /// Whether it has something that only `framework` writes.
    fn has_mark_of(&self, framework: Framework) -> bool {
        let has = |text: &str| self.text.contains(text);
        let starts = |text: &str| self.text.starts_with(text);
        match framework {
            EfCore => has("@__") || has("SET NOCOUNT ON; ") && has("[") && has("@p0"),
            Ef6 => {
                has("[Extent1]")
                    || has("@p__linq__")
                    || starts("INSERT [") && has("]([") && has("(@0")
            }
            Django => starts("SET DATEFORMAT ymd; SET DATEFIRST") || has("[django_"),
            Sequelize => has("@ms_ver"),
            Typeorm => has("@OutputTable") && has("\""),
            LinkedServer => has("\"Tbl100") && has("\"Col10"),
            _ => false,
        }
    }

    /// Whether `framework` would write it so. Others may too, over other drivers.
    fn has_style_of(&self, framework: Framework) -> bool {
        let has = |text: &str| self.text.contains(text);
        let starts = |text: &str| self.text.starts_with(text);
        let is_lower_case =
            ["select ", "insert into ", "update ", "delete from "].into_iter().any(starts);
        match framework {
            // From version 10, a key that it looks up is called @p.
            EfCore => self.alias().is_some() && self.tokens.iter().any(|it| it.text == "@p"),
            Ef6 => starts("UPDATE [") && has("= @0") && has("WHERE (["),
            Hibernate => {
                let columns = self.text.split(" values ").next().unwrap_or_default();
                self.tokens.windows(2).any(|it| it[1].text == "." && is_numbered_alias(&it[0]))
                    || starts("insert into ") && has(") values ( @P0 ,") && !columns.contains(", ")
                    || is_lower_case && has(" where id= @P")
                    || starts("select next value for ")
            }
            SpringJdbc => {
                starts("INSERT INTO ") && has(") VALUES( @P0")
                    || has("\".\"") && has(" AS \"") && has("@P0")
            }
            Django => {
                let names_its_table = match self.after_from() {
                    [_, dot, ..] if dot.text == "." => false,
                    [table, ..] => self.qualifies_columns(table) && self.alias().is_none(),
                    [] => false,
                };
                starts("SET NOCOUNT OFF; UPDATE [")
                    || starts("SET NOCOUNT ON INSERT INTO [")
                    || names_its_table && has("@P1") && !has("] AS [")
            }
            Sqlalchemy => {
                self.tokens.windows(5).any(is_labelled_column)
                    || starts("SELECT schema_name()")
                    || starts("INSERT INTO ")
                        && (has(" OUTPUT inserted.") || has("; select scope_identity()"))
            }
            Sequelize => {
                let is_like = has("OUTPUT INSERTED.[") && has("@0") || self.alias().is_some();
                is_like && self.text.ends_with(';')
            }
            Typeorm => {
                has("@0") && (has("\".\"") || starts("INSERT INTO \"") || starts("UPDATE \""))
            }
            Knex => is_lower_case && has(" [") && has("@p0"),
            Access => has("\".\""),
            _ => false,
        }
    }

    fn after_from(&self) -> &[Token<'a>] {
        let from = self.tokens.iter().position(|token| token.text == "FROM");
        from.map_or(&[], |at| &self.tokens[at + 1..])
    }

    /// The first table's alias, if it is in brackets and is put before columns.
    fn alias(&self) -> Option<&Token<'a>> {
        let from = self.after_from();
        let word = from.iter().take(4).position(|token| token.text == "AS")?;
        from.get(word + 1).filter(|alias| self.qualifies_columns(alias))
    }

    fn qualifies_columns(&self, name: &Token<'_>) -> bool {
        name.text.starts_with('[') && self.text.contains(&format!("{}.[", name.text))
    }
}

/// Hibernate's `o1_0`, or `order0_` before version 6.
fn is_numbered_alias(token: &Token<'_>) -> bool {
    let Some((name, number)) = token.text.rsplit_once('_') else { return false };
    token.kind == TokenKind::Word
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.ends_with(|c: char| c.is_ascii_digit())
        && number.len() <= 2
        && number.bytes().all(|b| b.is_ascii_digit())
}

/// SQLAlchemy's `orders.id AS orders_id`.
fn is_labelled_column(tokens: &[Token<'_>]) -> bool {
    let [table, dot, column, word, label] = tokens else { return false };
    dot.text == "."
        && word.text == "AS"
        && label.unquoted() == format!("{}_{}", table.unquoted(), column.unquoted())
}

#[cfg(test)]
mod tests {
    use sqlhop_sql::analyze;

    use super::*;

    #[test]
    fn a_framework_is_known_by_its_sql_and_only_over_its_own_driver() {
        for (library, text, expected) in [
            (
                "SqlClient",
                "SET IMPLICIT_TRANSACTIONS OFF;\nSET NOCOUNT ON;\nUPDATE [T] SET [V] = @p0\nOUTPUT 1\nWHERE [Id] = @p1;",
                EfCore,
            ),
            ("", "SELECT [n].[Id] FROM [Notes] AS [n] WHERE [n].[Id] = @__id_0", EfCore),
            ("SqlClient", "SELECT [n].[Id] FROM [Notes] AS [n] WHERE [n].[Id] = @p", EfCore),
            ("SqlClient", "SELECT [n].[Id] FROM [Notes] AS [n] WHERE [n].[Id] = @id", AdoNet),
            ("SqlClient", "SELECT [t0].[Id] FROM [Notes] AS [t0] WHERE [t0].[Id] = @p0", AdoNet),
            ("", "INSERT INTO [Notes] ([A]) OUTPUT INSERTED.[Id] VALUES (@0);", Any),
            ("", "SELECT note0_.Id as id1_0_ FROM Notes note0_ WHERE note0_.Id=@p0", Any),
            ("ODBC", "SELECT [dbo].[N].[id] FROM [dbo].[N] WHERE [dbo].[N].[id] = @P1", Odbc),
            ("Tedious", "SELECT [l].[id] FROM [lines] AS [l] WHERE [l].[id] = @id", Tedious),
            ("SqlClient", "SELECT [Extent1].[Id] AS [Id] FROM [dbo].[Blogs] AS [Extent1]", Ef6),
            ("SqlClient", "INSERT [dbo].[Posts]([Title], [BlogId]) VALUES (@0, @1)", Ef6),
            ("SqlClient", "insert #t (i) values(@a)", AdoNet),
            ("JDBC", "select order0_.id as id1_0_ from orders order0_", Hibernate),
            ("JDBC", "insert into ledger (account,amount) values ( @P0 , @P1 )", Hibernate),
            ("JDBC", "insert into ledger (account, amount) values ( @P0 , @P1 )", Jdbc),
            ("JDBC", "INSERT INTO ledger (account, amount) VALUES( @P0 , @P1 )", SpringJdbc),
            ("ODBC", "SELECT [stock].[id] FROM [stock] WHERE [stock].[id] = @P1", Django),
            ("DB-Library", "SELECT books.id AS books_id FROM books", Sqlalchemy),
            ("ODBC", "select o1_0.id from orders o1_0", Odbc),
            ("Tedious", "SELECT [id] FROM [lines] AS [l] WHERE [l].[id] = 1;", Sequelize),
            (
                "Tedious",
                "SELECT \"u\".\"id\" AS \"u_id\" FROM \"user\" \"u\" WHERE \"u\".\"id\" = @0",
                Typeorm,
            ),
            ("Tedious", "select * from [users] where [id] = @p0", Knex),
            ("", "select o1_0.id from orders o1_0 where o1_0.id= @P0", Hibernate),
            ("", "SELECT a FROM t", Any),
        ] {
            let mut evidence = Evidence::new(Some(&LoginOptions {
                library: library.into(),
                ..LoginOptions::default()
            }));
            evidence.note(&Call { pattern: analyze(text).pattern, ..Call::default() });
            assert_eq!(evidence.framework([].into_iter()), expected, "{text}");
        }
    }
}
