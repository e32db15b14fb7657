//! An SQL script, cut into batches at its `GO` lines.

use sqlhop_capture::sql::{Lexer, Token};

use super::Mapping;
use super::guard::used_databases;

#[derive(Debug, Default)]
pub struct Script {
    /// Each batch's first line, its text, and how many times it runs.
    batches: Vec<(usize, String, u32)>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScriptError {
    #[error("it ends inside a string, a quoted name or a comment; close that")]
    Unterminated,
    #[error("line {0} is a sqlcmd command, and only GO is understood; take it out")]
    Command(usize),
    #[error("it switches to {0}, which the mapping keeps the replay out of; take out that USE")]
    Escapes(String),
}

impl Script {
    pub fn parse(text: &str, mapping: &Mapping) -> Result<Self, ScriptError> {
        if let Some(name) = used_databases(text).find(|name| mapping.moves(name)) {
            return Err(ScriptError::Escapes(name));
        }
        let mut lexer = Lexer::new(text);
        let mut script = Self::default();
        // Of the batch being read: where it starts, and the line of its first token.
        let (mut start, mut first_line) = (0, None);
        let (mut line, mut counted) = (1, 0);
        let mut tokens = lexer.by_ref().peekable();
        while let Some(token) = tokens.next() {
            line += text[counted..token.start].matches('\n').count();
            counted = token.start;
            // The first few tokens of this line, and where the last of all ends.
            let (mut head, mut end): (Vec<Token<'_>>, _) = (vec![token], token.range().end);
            while let Some(next) = tokens.next_if(|next| !text[end..next.start].contains('\n')) {
                end = next.range().end;
                head.extend((head.len() < 4).then_some(next));
            }
            let repeats = match &head[..] {
                [colon, word, ..] if colon.is(":") && word.is_name() => {
                    return Err(ScriptError::Command(line));
                }
                [go] | [go, Token { text: ";", .. }] if go.is("GO") => Some(1),
                [go, count] if go.is("GO") => count.text.parse().ok(),
                _ => None,
            };
            let Some(repeats) = repeats else {
                first_line.get_or_insert(line);
                continue;
            };
            if let Some(first) = first_line.take() {
                script.batches.push((first, text[start..token.start].into(), repeats));
            }
            start = end;
        }
        script.batches.extend(first_line.map(|first| (first, text[start..].into(), 1)));
        drop(tokens);
        if lexer.is_unterminated() { Err(ScriptError::Unterminated) } else { Ok(script) }
    }

    /// Each batch to run, with the number of its first line.
    pub fn batches(&self) -> impl Iterator<Item = (usize, &str)> {
        (self.batches.iter()).flat_map(|(line, sql, times)| {
            std::iter::repeat_n((*line, sql.as_str()), *times as usize)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> Result<Vec<(usize, String)>, ScriptError> {
        let script = Script::parse(text, &Mapping::default())?;
        Ok(script.batches().map(|(line, sql)| (line, sql.trim().into())).collect())
    }

    #[test]
    fn go_counts_only_on_a_line_of_its_own_and_outside_quotes() {
        let first = "SELECT 'a\r\nGO\r\n', go\r\n/*\r\nGO\r\n*/ FROM [\r\nGO\r\n]\r\ngo to";
        let text = format!("GO\r\n{first}\r\n  Go 2 \r\n\r\nGO;\r\nSELECT 2\r\nGO -- done\r\n");
        let expected = [(2, first.into()), (2, first.into()), (14, "SELECT 2".into())];
        assert_eq!(split(&text).unwrap(), expected);
    }

    #[test]
    fn what_would_run_wrongly_is_refused() {
        assert_eq!(split("DELETE t\nGO\n:r other.sql"), Err(ScriptError::Command(3)));
        assert_eq!(split("DELETE t\nGO\nSELECT 'a"), Err(ScriptError::Unterminated));
    }
}
