//! Tables, procedures and table types, by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Session;
use super::transaction::Undo;
use crate::error::{Result, SqlError};
use crate::sql::ast::{Name, ObjectKind, Procedure, Shape};
use crate::store::{Table, lock};

#[derive(Clone)]
pub enum Object {
    Table(Arc<Table>),
    Procedure(Arc<Procedure>),
    Type(Arc<Shape>),
}

impl Object {
    fn kind(&self) -> ObjectKind {
        match self {
            Self::Table(_) => ObjectKind::Table,
            Self::Procedure(_) => ObjectKind::Procedure,
            Self::Type(_) => ObjectKind::Type,
        }
    }
}

/// A database and a name in it, in lower case. There is one schema, whatever it is called.
pub type Key = (String, String);

/// Every database name is that of a database, empty at first.
#[derive(Default)]
pub struct Catalog(BTreeMap<Key, Object>);

impl Catalog {
    pub fn tables(&self) -> impl Iterator<Item = (&Key, &Arc<Table>)> {
        self.0.iter().filter_map(|(key, object)| match object {
            Object::Table(table) => Some((key, table)),
            _ => None,
        })
    }

    pub fn tables_in(&self, database: &str) -> Vec<Arc<Table>> {
        let database = database.to_lowercase();
        self.tables().filter(|(key, _)| key.0 == database).map(|(_, table)| table.clone()).collect()
    }
}

impl Session {
    fn key(&self, name: &Name) -> Key {
        (
            name.database.as_ref().unwrap_or(&self.database).to_lowercase(),
            name.object.to_lowercase(),
        )
    }

    pub(super) fn object(&self, name: &Name) -> Option<Object> {
        let key = self.key(name);
        let table = match key.1.as_bytes() {
            [b'@', ..] => self.frame.tables.iter().find(|table| table.name == key.1),
            _ if is_private(&key) => self.temporary.get(&key.1),
            _ => return lock(&self.server.catalog).0.get(&key).cloned(),
        };
        table.cloned().map(Object::Table)
    }

    pub fn table(&self, name: &Name) -> Result<Arc<Table>> {
        match self.object(name) {
            Some(Object::Table(table)) => Ok(table),
            _ => Err(SqlError::new(208, format!("Invalid object name '{}'.", name.object))),
        }
    }

    pub(super) fn table_type(&self, name: &Name) -> Result<Arc<Shape>> {
        match self.object(name) {
            Some(Object::Type(shape)) => Ok(shape),
            _ => Err(SqlError::new(2715, format!("Cannot find data type {}.", name.object))),
        }
    }

    pub(super) fn new_table(&self, name: &str, shape: &Shape) -> Result<Arc<Table>> {
        lock(&self.server.store).create(name, shape)
    }

    pub(super) fn create(&mut self, name: &Name, object: Object, replace: bool) -> Result<()> {
        let (key, kind) = (self.key(name), object.kind());
        if is_private(&key) && kind != ObjectKind::Table {
            return Err(SqlError::lacks("temporary procedures"));
        }
        // Looking and adding are one step, since another session may be adding the same name.
        let old = self.put_object(&key, Some(object), replace);
        if old.as_ref().is_some_and(|old| !replace || old.kind() != kind) {
            self.put_object(&key, old, replace);
            let message = format!("There is already an object named '{}'.", name.object);
            return Err(SqlError::new(2714, message));
        }
        self.record(Undo::Object(key, old));
        Ok(())
    }

    pub(super) fn drop_object(&mut self, name: &Name, kind: ObjectKind, quiet: bool) -> Result<()> {
        if self.object(name).is_some_and(|object| object.kind() == kind) {
            let key = self.key(name);
            let old = self.put_object(&key, None, true);
            self.record(Undo::Object(key, old));
        } else if !quiet {
            let message = format!("Cannot drop '{}', because it does not exist.", name.object);
            return Err(SqlError::new(3701, message));
        }
        Ok(())
    }

    /// Gives what was there. Without `replace`, that stays.
    pub(super) fn put_object(
        &mut self,
        key: &Key,
        new: Option<Object>,
        replace: bool,
    ) -> Option<Object> {
        if is_private(key) {
            let old = self.temporary.get(&key.1).cloned();
            match new {
                _ if old.is_some() && !replace => None,
                Some(Object::Table(table)) => self.temporary.insert(key.1.clone(), table),
                _ => self.temporary.remove(&key.1),
            };
            return old.map(Object::Table);
        }
        let objects = &mut lock(&self.server.catalog).0;
        match (objects.get(key), new) {
            (Some(old), _) if !replace => Some(old.clone()),
            (_, Some(new)) => objects.insert(key.clone(), new),
            (_, None) => objects.remove(key),
        }
    }
}

pub fn is_private(key: &Key) -> bool {
    key.1.starts_with('#') && !key.1.starts_with("##")
}
