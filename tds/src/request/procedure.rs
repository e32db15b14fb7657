//! The procedures that have ids (2.2.6.6), and what their parameters are.

/// A system procedure that may be called by its number (2.2.6.6).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proc {
    Cursor = 1,
    CursorOpen,
    CursorPrepare,
    CursorExecute,
    CursorPrepExec,
    CursorUnprepare,
    CursorFetch,
    CursorOption,
    CursorClose,
    ExecuteSql,
    Prepare,
    Execute,
    PrepExec,
    PrepExecRpc,
    Unprepare,
}

/// Positions among a call's parameters, from 0. A returned handle has the same position as its
/// RETURNVALUE's ordinal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Where it is also returned, a handle passed in is one that the server is to free.
    pub takes_prepared: Option<usize>,
    pub takes_cursor: Option<usize>,
    pub returns_prepared: Option<usize>,
    pub returns_cursor: Option<usize>,
    /// The statement.
    pub text: Option<usize>,
    /// The declaration of the statement's parameters.
    pub declaration: Option<usize>,
    /// The first of the statement's own values.
    pub values: usize,
}

const NAMES: [(Proc, &str); 15] = [
    (Proc::Cursor, "sp_cursor"),
    (Proc::CursorOpen, "sp_cursoropen"),
    (Proc::CursorPrepare, "sp_cursorprepare"),
    (Proc::CursorExecute, "sp_cursorexecute"),
    (Proc::CursorPrepExec, "sp_cursorprepexec"),
    (Proc::CursorUnprepare, "sp_cursorunprepare"),
    (Proc::CursorFetch, "sp_cursorfetch"),
    (Proc::CursorOption, "sp_cursoroption"),
    (Proc::CursorClose, "sp_cursorclose"),
    (Proc::ExecuteSql, "sp_executesql"),
    (Proc::Prepare, "sp_prepare"),
    (Proc::Execute, "sp_execute"),
    (Proc::PrepExec, "sp_prepexec"),
    (Proc::PrepExecRpc, "sp_prepexecrpc"),
    (Proc::Unprepare, "sp_unprepare"),
];

impl Proc {
    /// By its ProcID.
    pub fn from_id(id: u16) -> Option<Self> {
        NAMES.get(usize::from(id).checked_sub(1)?).map(|entry| entry.0)
    }

    /// Takes any letter case and qualification, as in `[sys].SP_EXECUTESQL`.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = Self::system_name(name)?;
        NAMES.iter().find(|entry| entry.1.eq_ignore_ascii_case(name)).map(|entry| entry.0)
    }

    /// The last part of `name`, if its schema is one in which a system procedure is found first.
    pub fn system_name(name: &str) -> Option<&str> {
        let mut parts = name.rsplit('.').map(|part| part.trim_matches(['[', ']', '"']));
        let last = parts.next()?;
        let system =
            |schema: &str| ["", "sys", "dbo"].iter().any(|s| s.eq_ignore_ascii_case(schema));
        parts.next().is_none_or(system).then_some(last)
    }

    /// As in `sp_executesql`.
    pub fn name(self) -> &'static str {
        NAMES[self as usize - 1].1
    }

    /// Where its statement and its handles stand among its parameters.
    pub fn layout(self) -> Layout {
        let none = Layout::default();
        let prepares = Layout {
            takes_prepared: Some(0),
            returns_prepared: Some(0),
            declaration: Some(1),
            text: Some(2),
            values: 3,
            ..none
        };
        match self {
            Self::Cursor | Self::CursorFetch | Self::CursorOption | Self::CursorClose => {
                Layout { takes_cursor: Some(0), values: 1, ..none }
            }
            Self::CursorOpen => Layout {
                returns_cursor: Some(0),
                text: Some(1),
                declaration: Some(5),
                values: 6,
                ..none
            },
            Self::CursorPrepare => Layout { takes_prepared: None, values: 6, ..prepares },
            Self::CursorExecute => {
                Layout { takes_prepared: Some(0), returns_cursor: Some(1), values: 5, ..none }
            }
            Self::CursorPrepExec => Layout {
                returns_cursor: Some(1),
                declaration: Some(2),
                text: Some(3),
                values: 7,
                ..prepares
            },
            Self::ExecuteSql => Layout { text: Some(0), declaration: Some(1), values: 2, ..none },
            Self::Prepare => Layout { values: 4, ..prepares },
            Self::PrepExec => prepares,
            Self::PrepExecRpc => {
                Layout { returns_prepared: Some(0), text: Some(1), values: 2, ..none }
            }
            Self::Execute | Self::Unprepare | Self::CursorUnprepare => {
                Layout { takes_prepared: Some(0), values: 1, ..none }
            }
        }
    }
}
