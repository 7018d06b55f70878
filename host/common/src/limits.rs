//! Limits that all callers share, and that no caller with a token can use up alone.
//!
//! The rule is the "dynamic threshold" of network switches: a caller may take more only while what
//! they would then hold is no more than what is free now. One caller so gets about half of a limit,
//! a second about half of the rest, and something is left for a newcomer.

use std::{
    collections::HashMap,
    hash::{Hash, Hasher},
    mem,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};
use zmcp_plugin_api::Caller;

use crate::units::Size;

/// A message up to this size never waits for memory, so large ones cannot hold it up. The limits on
/// calls and connections bound how many there are.
pub const SMALL_MESSAGE: usize = 64 << 10;

/// How often a paused backend checks whether another caller has arrived.
const RECHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Whose share something counts against. Callers without a token (`None`) cannot be told apart, so
/// together they may use a whole limit.
#[derive(Clone, Default)]
pub struct Holder(pub Option<Arc<Caller>>);

/// A quantity with a limit, such as calls in flight or bytes.
pub struct Pool {
    limit: usize,
    usage: Mutex<Usage>,
    released: Notify,
}

#[derive(Default)]
struct Usage {
    total: usize,
    /// Whether anyone has found no room since the last release, and so may be waiting for one.
    is_awaited: bool,
    /// Only callers with a token who hold something are in it.
    by_holder: HashMap<Holder, usize>,
}

/// A part of a [`Pool`], which goes back when this is dropped.
pub struct Lease {
    pool: Arc<Pool>,
    holder: Holder,
    amount: usize,
}

impl Pool {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            usage: Mutex::default(),
            released: Notify::new(),
        })
    }

    /// Returns `None` if the pool, or this caller's share of it, has too little left.
    pub fn try_take(self: &Arc<Self>, holder: &Holder, amount: usize) -> Option<Lease> {
        let mut usage = self.usage.lock();
        let fits = self.fits(&usage, holder, amount);
        usage.is_awaited |= !fits;
        fits.then(|| self.lease(&mut usage, holder, amount))
    }

    /// Whether a caller could take this much if nobody else held anything.
    pub fn is_within_share(&self, holder: &Holder, amount: usize) -> bool {
        let held = *self.usage.lock().by_holder.get(holder).unwrap_or(&0);
        let alone = Usage {
            total: held,
            by_holder: [(holder.clone(), held)].into(),
            ..Usage::default()
        };
        self.fits(&alone, holder, amount)
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn is_full(&self) -> bool {
        self.usage.lock().total >= self.limit
    }

    /// Waits until [`Pool::try_take`] succeeds.
    pub async fn take(self: &Arc<Self>, holder: &Holder, amount: usize) -> Lease {
        loop {
            let released = self.released.notified();
            match self.try_take(holder, amount) {
                Some(lease) => return lease,
                None => released.await,
            }
        }
    }

    /// Counts something that exists already, even if that goes over the limit.
    fn charge(self: &Arc<Self>, holder: &Holder, amount: usize) -> Lease {
        self.lease(&mut self.usage.lock(), holder, amount)
    }

    fn fits(&self, usage: &Usage, holder: &Holder, amount: usize) -> bool {
        let held = usage.by_holder.get(holder).unwrap_or(&0);
        let is_within_half = holder.0.is_none() || amount <= self.limit.div_ceil(2);
        amount == 0 || is_within_half && held + amount <= self.limit.saturating_sub(usage.total)
    }

    fn lease(self: &Arc<Self>, usage: &mut Usage, holder: &Holder, amount: usize) -> Lease {
        usage.total += amount;
        if holder.0.is_some() && amount > 0 {
            *usage.by_holder.entry(holder.clone()).or_default() += amount;
        }
        Lease {
            pool: self.clone(),
            holder: holder.clone(),
            amount,
        }
    }
}

impl Lease {
    /// Moves up to `amount` of this lease into a new one.
    pub fn split(&mut self, amount: usize) -> Self {
        let amount = amount.min(self.amount);
        self.amount -= amount;
        Self {
            pool: self.pool.clone(),
            holder: self.holder.clone(),
            amount,
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.amount == 0 {
            return;
        }
        let mut usage = self.pool.usage.lock();
        usage.total -= self.amount;
        if let Some(held) = usage.by_holder.get_mut(&self.holder) {
            *held -= self.amount;
            if *held == 0 {
                usage.by_holder.remove(&self.holder);
            }
        }
        if mem::take(&mut usage.is_awaited) {
            drop(usage);
            self.pool.released.notify_waiters();
        }
    }
}

impl Holder {
    /// A caller keeps their share when their token is renewed.
    fn key(&self) -> Option<(&str, Option<&str>)> {
        self.0
            .as_ref()
            .map(|caller| (caller.id.as_str(), caller.tenant.as_deref()))
    }
}

impl PartialEq for Holder {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Holder {}

impl Hash for Holder {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.key().hash(hasher);
    }
}

/// The memory for messages, `limits.buffered_size`.
///
/// Requests and replies each have half. If they shared it, requests that wait for their replies
/// could take it all, and no reply could be made.
pub struct Buffers {
    pub size: Size,
    requests: Arc<Pool>,
    /// Replies that are being made, and those that are finished but unread.
    replies: Arc<Pool>,
    /// A second count of only the finished replies, for callers with a token. It decides who is
    /// behind, since a caller cannot read a reply that is still being made.
    unread: Arc<Pool>,
}

/// A message on its way to a client. It counts as buffered until it is dropped.
pub struct Buffered {
    pub text: String,
    /// Dropped first: dropping `_memory` wakes the paused backends, which then check this count.
    _unread: Option<Lease>,
    _memory: Option<Lease>,
}

impl Buffers {
    pub fn new(size: Size) -> Arc<Self> {
        let half = || Pool::new(size.bytes() / 2);
        Arc::new(Self {
            size,
            requests: half(),
            replies: half(),
            unread: half(),
        })
    }

    pub fn try_reserve_request(&self, holder: &Holder, bytes: usize) -> Option<Lease> {
        if bytes <= SMALL_MESSAGE {
            return Some(self.requests.charge(holder, bytes));
        }
        self.requests.try_take(holder, self.at_most_a_share(bytes))
    }

    /// Changes a request's reservation, once its real size is known.
    pub fn try_resize_request(&self, mut lease: Lease, bytes: usize) -> Option<Lease> {
        let missing = self.at_most_a_share(bytes).saturating_sub(lease.amount);
        lease.amount += mem::take(&mut self.try_reserve_request(&lease.holder, missing)?.amount);
        Some(lease.split(bytes))
    }

    pub async fn reserve_request(&self, holder: &Holder, bytes: usize) -> Lease {
        match self.try_reserve_request(holder, bytes) {
            Some(lease) => lease,
            None => {
                self.requests
                    .take(holder, self.at_most_a_share(bytes))
                    .await
            }
        }
    }

    /// Waits until there is memory to make a reply of about this size.
    pub async fn reserve_reply(&self, holder: &Holder, bytes: usize) -> Lease {
        if bytes <= SMALL_MESSAGE {
            return self.replies.charge(holder, bytes);
        }
        self.replies.take(holder, self.at_most_a_share(bytes)).await
    }

    /// Counts a message that must be delivered.
    pub fn hold(&self, holder: &Holder, text: String) -> Buffered {
        let memory = self.replies.charge(holder, text.len());
        self.finished(text, memory)
    }

    /// Counts a message that can be left out or made again. Returns `None` if it does not fit.
    pub fn try_hold(&self, holder: &Holder, text: String) -> Option<Buffered> {
        let memory = self
            .replies
            .try_take(holder, self.at_most_a_share(text.len()))?;
        Some(self.finished(text, memory))
    }

    fn finished(&self, text: String, memory: Lease) -> Buffered {
        let holder = &memory.holder;
        Buffered {
            text,
            _unread: (holder.0.is_some()).then(|| self.unread.charge(holder, memory.amount)),
            _memory: Some(memory),
        }
    }

    /// Applies backpressure to a backend: its reader calls this before it takes in a large message.
    ///
    /// One pipe carries the replies for all callers. So the reader waits for a caller who is
    /// behind only while nobody else has a request. See [`Buffers::is_crowding_out`].
    pub async fn pace(&self, bytes: usize) {
        let must_wait = || {
            let (requests, mut replies) = (self.requests.usage.lock(), self.replies.usage.lock());
            replies.is_awaited = true;
            let holds_up_nobody = !requests.by_holder.is_empty()
                && requests
                    .by_holder
                    .keys()
                    .all(|holder| self.is_behind(holder));
            replies.total >= self.replies.limit || holds_up_nobody
        };
        while bytes > SMALL_MESSAGE && must_wait() {
            let _ = timeout(RECHECK_INTERVAL, self.replies.released.notified()).await;
        }
    }

    /// Whether a caller with a token has left their whole share of replies unread.
    pub fn is_behind(&self, holder: &Holder) -> bool {
        self.unread.usage.lock().by_holder.get(holder) >= Some(&self.share())
    }

    /// Whether a caller is behind while others have requests, so that the backends do not wait for them.
    pub fn is_crowding_out(&self, holder: &Holder) -> bool {
        self.is_behind(holder) && self.requests.usage.lock().by_holder.len() > 1
    }

    /// The sentence for a request that is refused for lack of memory.
    pub fn exhausted(&self) -> String {
        format!(
            "The server is at its limit of {} for messages in memory, or you are at your share of it (`limits.buffered_size` in zmcp.toml).",
            self.size
        )
    }

    /// The sentence for a caller who is behind.
    pub fn behind_message(&self) -> String {
        format!(
            "Replies that you have not read yet fill your share of the server's {} for messages in memory (`limits.buffered_size` in zmcp.toml).",
            self.size
        )
    }

    fn share(&self) -> usize {
        self.replies.limit / 2
    }

    /// A message that `limits.message_size` allows must get its turn, however small the buffers are.
    fn at_most_a_share(&self, bytes: usize) -> usize {
        bytes.min(self.share())
    }
}

/// For a short message that belongs to no caller, such as a refusal.
impl From<String> for Buffered {
    fn from(text: String) -> Self {
        Self {
            text,
            _unread: None,
            _memory: None,
        }
    }
}

impl AsRef<[u8]> for Buffered {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use super::*;

    #[test]
    fn each_caller_with_a_token_gets_half_of_what_the_others_have_left() {
        let (pool, mut leases) = (Pool::new(1024), Vec::new());
        let mut take_all = |holder: Holder| {
            let before = leases.len();
            leases.extend(from_fn(|| pool.try_take(&holder, 1)));
            leases.len() - before
        };
        let token = |id: &str| Holder(Some(Arc::new(Caller::new(id, None))));
        let holders = [token("a"), token("a"), token("b"), Holder(None)];
        assert_eq!(holders.map(&mut take_all), [512, 0, 256, 256]);
        leases.clear();
        assert!(pool.try_take(&token("a"), 513).is_none());
        assert!(pool.try_take(&token("a"), 512).is_some());
    }
}
