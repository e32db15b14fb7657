//! Creating and dropping tables, procedures and table types.

use std::sync::Arc;

use crate::catalog::{Key, Object, is_private};
use crate::error::{Result, SqlError};
use crate::session::{Session, Undo};
use crate::sql::ast::{Name, ObjectKind, Shape};
use crate::store::{Table, lock};

impl Session {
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
