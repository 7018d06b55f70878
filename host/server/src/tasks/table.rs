//! The server's tasks, and the limits on their number and their memory.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::task::AbortHandle;
use zmcp_common::limits::{Lease, Pool};
use zmcp_config::{Config, Limits};
use zmcp_pipeline::Caller;
use zmcp_protocol::{CallError, ErrorKind};

use super::task::Task;
use crate::{seal::random_token, server::busy};

pub struct Tasks {
    limits: Limits,
    /// The start of each id, by which a load balancer finds this server.
    id_prefix: String,
    places: Arc<Pool>,
    memory: Arc<Pool>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    by_id: HashMap<String, Row>,
    /// The ids of the tasks whose endings their callers know, oldest first. They make way for others.
    delivered: BTreeMap<u64, String>,
    deliveries: u64,
}

struct Row {
    task: Arc<Task>,
    /// Its key in `delivered`.
    delivery: Option<u64>,
    expiry: Option<AbortHandle>,
    _place: Lease,
}

impl Tasks {
    pub fn new(config: &Config) -> Arc<Self> {
        let replica = config.server.replica.as_ref();
        Arc::new(Self {
            limits: config.limits,
            id_prefix: replica.map(|name| format!("{name}.")).unwrap_or_default(),
            places: Pool::new(config.limits.tasks.get()),
            memory: Pool::new(config.limits.task_size.bytes()),
            table: Mutex::default(),
        })
    }

    pub fn create(&self, caller: &Caller, scopes: Vec<String>) -> Result<Arc<Task>, CallError> {
        let place = (self.take(&self.places, caller, 1))
            .ok_or_else(|| busy(&self.places, self.limits.tasks, "tasks", caller))?;
        let id = format!("{}{}", self.id_prefix, random_token());
        let task = Arc::new(Task::new(
            id.clone(),
            caller.clone(),
            scopes,
            self.limits.task_lifetime.0,
        ));
        let row = Row {
            task: task.clone(),
            delivery: None,
            expiry: None,
            _place: place,
        };
        self.table.lock().by_id.insert(id, row);
        Ok(task)
    }

    /// Another caller's task is as unknown as one that never was.
    pub fn get(&self, id: &str, caller: &Caller) -> Result<Arc<Task>, CallError> {
        let task = self.table.lock().by_id.get(id).map(|row| row.task.clone());
        let task = task.filter(|task| task.caller.owner() == caller.owner()).ok_or_else(|| {
            CallError::invalid_params(
                "Unknown task: it has expired, the server has been restarted, or another replica has it. Its call may have run.",
            )
        })?;
        caller.require_scopes(&task.scopes)?;
        Ok(task)
    }

    /// Reserves memory for a task's questions, answers or result.
    pub fn reserve(&self, caller: &Caller, bytes: usize) -> Result<Lease, CallError> {
        self.take(&self.memory, caller, bytes).ok_or_else(|| {
            ErrorKind::Busy.failed(format!(
                "The server is at its limit of {} for what tasks hold, or you are at your share of it (`limits.task_size` in zmcp.toml). Fetch the results of your other tasks.",
                self.limits.task_size
            ))
        })
    }

    /// Removes a task that has ended, once its lifetime is over.
    pub fn expire_later(self: &Arc<Self>, task: &Task) {
        let (tasks, id, lifetime) = (Arc::downgrade(self), task.id.clone(), task.lifetime());
        if let Some(row) = self.table.lock().by_id.get_mut(&task.id) {
            let expiring = tokio::spawn(async move {
                tokio::time::sleep(lifetime).await;
                tasks
                    .upgrade()
                    .inspect(|tasks| tasks.table.lock().remove(&id));
            });
            row.expiry = Some(expiring.abort_handle());
        }
    }

    /// Notes that a task's caller knows how it has ended.
    pub fn mark_as_delivered(&self, task: &Task) {
        let table = &mut *self.table.lock();
        if let Some(row) = table
            .by_id
            .get_mut(&task.id)
            .filter(|row| row.delivery.is_none())
        {
            table.deliveries += 1;
            row.delivery = Some(table.deliveries);
            table.delivered.insert(table.deliveries, task.id.clone());
        }
    }

    /// Takes from a pool, after removing as many delivered tasks as that needs. The caller's own go first,
    /// and a caller who is at their share removes nobody else's.
    fn take(&self, pool: &Arc<Pool>, caller: &Caller, amount: usize) -> Option<Lease> {
        if amount > pool.limit() {
            return None;
        }
        loop {
            if let Some(lease) = pool.try_take(&caller.holder(), amount) {
                return Some(lease);
            }
            let mut table = self.table.lock();
            let is_own = |id: &&String| table.by_id[*id].task.caller.owner() == caller.owner();
            let mut own = table.delivered.values().filter(is_own);
            let mut any = (table.delivered.values())
                .take_while(|_| pool.is_within_share(&caller.holder(), amount));
            let oldest = own.next().or_else(|| any.next())?.clone();
            table.remove(&oldest);
        }
    }
}

impl Table {
    fn remove(&mut self, id: &str) {
        if let Some(row) = self.by_id.remove(id) {
            row.delivery
                .map(|delivery| self.delivered.remove(&delivery));
            row.expiry.inspect(AbortHandle::abort);
        }
    }
}
