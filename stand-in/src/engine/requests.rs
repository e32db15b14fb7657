//! The four kinds of request.

use sqlhop_tds::Error;
use sqlhop_tds::packet::{PacketType, status};
use sqlhop_tds::request::{Batch, Headers, Param, Rpc, RpcCall, Transaction, TransactionOp};
use sqlhop_tds::table::Table;
use sqlhop_tds::token::{Done, id, write};

use super::procedures::{Argument, Arguments};
use super::reply::command;
use super::rows::{Cell, Inserter};
use super::{Flow, Halt, Reply, Session};
use crate::error::{Result, SqlError};
use crate::session::Frame;
use crate::sql;
use crate::store::lock;
use crate::value::{Type, Value, decode};

/// As in SQL Server.
const MAX_PARAMETERS: usize = 2100;
const ENV_RESET: u8 = 18;

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        SqlError::protocol(error).into()
    }
}

impl Session {
    /// Runs a request whose first packet had `status`.
    pub fn request(&mut self, kind: PacketType, status: u8, payload: &[u8], out: &mut Reply) {
        self.reports = self.server.options.reports_transactions || kind == PacketType::TRANSACTION;
        let outcome = match kind {
            PacketType::BULK => self.bulk_load(payload, out),
            _ => self.admit(status, payload, out).and_then(|()| match kind {
                PacketType::BATCH => self.batch(payload, out),
                PacketType::RPC => self.rpc(payload, out),
                _ => self.transaction_request(payload, out),
            }),
        };
        let token = if kind == PacketType::RPC { id::DONEPROC } else { id::DONE };
        match outcome {
            Ok(()) | Err(Halt::Return(_) | Halt::Break | Halt::Continue) => {}
            Err(halt) => fail(&halt, token, 0, out),
        }
        self.frame = Frame::default();
        self.unlock();
    }

    /// Resets the session if that is asked, and checks the transaction descriptor.
    fn admit(&mut self, status: u8, payload: &[u8], out: &mut Reply) -> Flow {
        self.bulk = None;
        let descriptor = Headers::parse(payload, out.dialect())?.descriptor;
        let before = self.work.descriptor;
        if status & (status::RESET | status::RESET_KEEP_TRANSACTION) != 0 {
            if status & status::RESET != 0 {
                _ = self.rollback(None, out);
            }
            let mut fresh = Self::new(self.server.clone(), self.who.clone());
            std::mem::swap(&mut fresh.work, &mut self.work);
            (fresh.locking, fresh.reports) = (std::mem::take(&mut self.locking), self.reports);
            *self = fresh;
            lock(&self.server.counters).resets += 1;
            write::env_bytes(out.tokens(), ENV_RESET, &[], &[]);
        }
        let error = match descriptor {
            _ if !self.server.options.reports_transactions => return Ok(()),
            _ if descriptor == before || descriptor == self.work.descriptor => return Ok(()),
            0 => SqlError::new(
                3989,
                "A new request should come with a valid transaction descriptor.",
            ),
            _ => SqlError::new(
                3971,
                format!("The server failed to resume the transaction. Desc:{descriptor:x}."),
            ),
        };
        Err(error.into())
    }

    fn batch(&mut self, payload: &[u8], out: &mut Reply) -> Flow {
        let mut text = String::with_capacity(payload.len() / 2);
        Batch::parse(payload, out.dialect())?.text.append_to(&mut text);
        let statements = sql::batch(&text)?;
        self.frame.identity = self.batch_identity.take();
        let outcome = self.run(&statements, out);
        self.batch_identity = self.frame.identity.take();
        outcome
    }

    fn rpc(&mut self, payload: &[u8], out: &mut Reply) -> Flow {
        let calls = Rpc::parse(payload, out.dialect())?.calls()?;
        lock(&self.server.counters).rpc_calls += calls.len() as u64;
        if calls.is_empty() {
            return Err(SqlError::protocol("an RPC request has no call").into());
        }
        for call in calls {
            match self.remote_call(&call, out) {
                Err(Halt::Cancelled) => return Err(Halt::Cancelled),
                Err(halt) => fail(&halt, id::DONEPROC, Done::RPC_IN_BATCH, out),
                Ok(()) => out.done(id::DONEPROC, Done::RPC_IN_BATCH, command::EXECUTE, 0),
            }
            if std::mem::take(&mut self.waited) {
                out.pause(std::time::Duration::ZERO)?;
            }
            out.flush()?;
        }
        Ok(())
    }

    fn remote_call(&mut self, call: &RpcCall, out: &mut Reply) -> Flow {
        if call.no_execute {
            return Err(SqlError::new(8057, "The client asked for this call not to be run.").into());
        }
        if call.params.len() > MAX_PARAMETERS {
            let message = format!("The request has too many parameters: at most {MAX_PARAMETERS}.");
            return Err(SqlError::new(8003, message).into());
        }
        let mut arguments = call.params.iter().map(argument).collect::<Result<Vec<_>>>()?;
        let status = match call.proc {
            Some(proc) => self.nested(|s| s.call_system(proc, Arguments(&mut arguments), out))?,
            None => self.call(&sql::name(&call.name())?, &mut arguments, out)?,
        };
        out.return_status(status);
        for ((argument, param), ordinal) in arguments.iter().zip(&call.params).zip(0..=u16::MAX) {
            if argument.output {
                out.return_value(ordinal, &param.name.to_string(), argument.ty, &argument.value);
            }
        }
        Ok(())
    }

    fn transaction_request(&mut self, payload: &[u8], out: &mut Reply) -> Flow {
        let request = Transaction::parse(payload, out.dialect())?;
        let name = request.name.to_string();
        match request.op {
            TransactionOp::Begin => self.begin(out),
            TransactionOp::Commit => self.commit(out)?,
            TransactionOp::Rollback => self.rollback(Some(&name), out)?,
            TransactionOp::Save => self.save(&name)?,
            TransactionOp::Distributed(_) => {
                return Err(SqlError::lacks("distributed transactions").into());
            }
        }
        if request.begins_next && self.transaction_depth() == 0 {
            self.begin(out);
        }
        Ok(())
    }

    fn bulk_load(&mut self, payload: &[u8], out: &mut Reply) -> Flow {
        let unannounced = || SqlError::new(4022, "Bulk load data came without INSERT BULK.");
        let (table, names) = self.bulk.take().ok_or_else(unannounced)?;
        let sent = Table::parse_bulk(payload, out.dialect())?;
        let mut inserter = Inserter::new(table, Some(&names))?;
        self.atomically(out, |session, _| {
            Ok(cells(&sent).try_for_each(|row| inserter.add(session, row?).map(drop))?)
        })?;
        out.done(id::DONE, Done::COUNT, command::BULK, inserter.count);
        Ok(())
    }
}

fn fail(halt: &Halt, token: u8, status: u16, out: &mut Reply) {
    if let Halt::Error(error) = halt {
        out.error(error);
    }
    let command = if token == id::DONEPROC { command::EXECUTE } else { command::OTHER };
    out.done(token, status | Done::ERROR, command, 0);
}

fn cells(table: &Table) -> impl Iterator<Item = Result<Vec<Cell>>> {
    table.rows().map(|row| {
        table
            .columns
            .iter()
            .zip(&row)
            .map(|(column, value)| decode(&column.info, value).map(Some))
            .collect()
    })
}

fn argument(param: &Param) -> Result<Argument> {
    const DEFAULT: u8 = 0x02;
    let rows = param.table.as_ref().map(|table| cells(table).collect()).transpose()?;
    let value =
        if rows.is_some() { (Value::Null, Type::Null) } else { decode(&param.info, &param.value)? };
    let named = Argument::new(param.name.to_string().to_lowercase(), value, param.is_output());
    Ok(Argument { default: param.status & DEFAULT != 0, rows, ..named })
}
