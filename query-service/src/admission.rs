//! Decides which queries run, which wait and which are turned away, so that overload stays cheap and fair.
//!
//! A free place goes to the waiting user who has the fewest queries running. Waiters are served oldest first until one
//! has to be turned away. Then, for a while, it is newest first: some will fail anyway, so the others need not wait.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cortex_host_telemetry::Gauge;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

static WAITING: Gauge = Gauge::named("db.client.connection.pending_requests");

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) running: usize,
    pub(crate) running_per_user: usize,
    pub(crate) waiting: usize,
    pub(crate) wait: Duration,
}

/// A hash of who is asking.
pub(crate) type UserKey = u64;

pub(crate) struct Admission {
    limits: Limits,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Only those with a query running or waiting.
    users: HashMap<UserKey, User>,
    running: usize,
    waiting: usize,
    tickets: u64,
    last_refusal: Option<Instant>,
}

#[derive(Default)]
struct User {
    running: usize,
    /// Oldest first, each with its ticket. Dropping a sender turns its query away.
    waiting: VecDeque<(u64, oneshot::Sender<()>)>,
}

/// A place among the running queries, or in the queue for one. Dropping it gives the place up.
pub(crate) struct Permit<'a> {
    admission: &'a Admission,
    user: UserKey,
    queued: Option<(u64, oneshot::Receiver<()>)>,
}

impl Admission {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, state: Mutex::default() }
    }

    /// `None` if the query is turned away.
    pub(crate) async fn enter(&self, user: UserKey) -> Option<Permit<'_>> {
        let mut permit = self.join(user)?;
        if let Some((_, turn)) = &mut permit.queued {
            let _counted = WAITING.hold(1, &[]);
            if !matches!(timeout(self.limits.wait, turn).await, Ok(Ok(()))) {
                self.lock().last_refusal = Some(Instant::now());
                return None;
            }
            permit.queued = None;
        }
        Some(permit)
    }

    fn join(&self, key: UserKey) -> Option<Permit<'_>> {
        let state = &mut *self.lock();
        let (own_running, own_waiting) =
            state.users.get(&key).map_or((0, 0), |user| (user.running, user.waiting.len()));
        if state.running < self.limits.running && own_running < self.limits.running_per_user {
            state.running += 1;
            state.users.entry(key).or_default().running += 1;
            return Some(Permit { admission: self, user: key, queued: None });
        }
        if state.waiting == self.limits.waiting {
            state.last_refusal = Some(Instant::now());
            // A full queue makes room at the cost of whoever has the most in it.
            let heaviest = state.users.values_mut().max_by_key(|user| user.waiting.len());
            heaviest.filter(|user| user.waiting.len() > own_waiting + 1)?.waiting.pop_front();
            state.waiting -= 1;
        }
        let (call, turn) = oneshot::channel();
        state.tickets += 1;
        state.waiting += 1;
        state.users.entry(key).or_default().waiting.push_back((state.tickets, call));
        Some(Permit { admission: self, user: key, queued: Some((state.tickets, turn)) })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn call_next(&mut self, limits: Limits) {
        let newest_first = self.last_refusal.is_some_and(|at| at.elapsed() < limits.wait);
        let rank = |user: &User| match newest_first {
            true => user.waiting.back().map(|(ticket, _)| (user.running, u64::MAX - ticket)),
            false => user.waiting.front().map(|(ticket, _)| (user.running, *ticket)),
        };
        let eligible =
            self.users.values_mut().filter(|user| user.running < limits.running_per_user && !user.waiting.is_empty());
        let Some(user) = eligible.min_by_key(|user| rank(user)) else { return };
        if let Some((_, call)) = if newest_first { user.waiting.pop_back() } else { user.waiting.pop_front() } {
            // The receiver lives as long as its entry is in the queue.
            let _ = call.send(());
            user.running += 1;
            self.running += 1;
            self.waiting -= 1;
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let state = &mut *self.admission.lock();
        let Some(user) = state.users.get_mut(&self.user) else { return };
        let was_running = self.queued.as_mut().is_none_or(|(_, turn)| turn.try_recv().is_ok());
        if was_running {
            user.running -= 1;
            state.running -= 1;
        } else if let Some((own, _)) = &self.queued
            && let Ok(position) = user.waiting.binary_search_by_key(own, |(ticket, _)| *ticket)
        {
            user.waiting.remove(position);
            state.waiting -= 1;
        }
        if user.running == 0 && user.waiting.is_empty() {
            state.users.remove(&self.user);
        }
        if was_running && state.waiting > 0 {
            state.call_next(self.admission.limits);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;
    use std::task::Poll;

    use futures_util::FutureExt;

    use super::*;

    type Entering<'a> = Pin<Box<dyn Future<Output = Option<Permit<'a>>> + 'a>>;

    const LIMITS: Limits = Limits { running: 2, running_per_user: 1, waiting: 3, wait: Duration::from_secs(1) };

    fn poll<'a>(entering: &mut Entering<'a>) -> Poll<Option<Permit<'a>>> {
        entering.now_or_never().map_or(Poll::Pending, Poll::Ready)
    }

    fn queue(admission: &Admission, user: UserKey) -> Entering<'_> {
        let mut entering: Entering<'_> = Box::pin(admission.enter(user));
        assert!(poll(&mut entering).is_pending());
        entering
    }

    #[tokio::test(start_paused = true)]
    async fn one_user_can_fill_neither_the_places_nor_the_queue() {
        let admission = Admission::new(LIMITS);
        let _greedy = admission.enter(1).await.unwrap();
        let [mut oldest, mut second, _third] = [1, 1, 1].map(|user| queue(&admission, user));
        assert!(admission.enter(1).await.is_none());

        let other = admission.enter(2).await.unwrap();
        let mut newcomer = queue(&admission, 3);
        assert!(matches!(poll(&mut oldest), Poll::Ready(None)));
        drop(other);
        assert!(matches!(poll(&mut newcomer), Poll::Ready(Some(_))) && poll(&mut second).is_pending());
    }

    #[tokio::test(start_paused = true)]
    async fn the_oldest_goes_first_unless_one_has_just_been_refused() {
        let admission = Admission::new(LIMITS);
        let running = admission.enter(1).await.unwrap();
        let [first, second] = [1, 1].map(|user| queue(&admission, user));
        drop(running);
        let running = first.await.unwrap();
        assert!(second.await.is_none());

        let [mut older, newer] = [1, 1].map(|user| queue(&admission, user));
        drop(running);
        let _running = newer.await.unwrap();
        assert!(poll(&mut older).is_pending());
    }

    #[tokio::test(start_paused = true)]
    async fn no_place_is_lost_however_queries_leave() {
        let (admission, mut random) = (Admission::new(LIMITS), fastrand::Rng::with_seed(1));
        let (mut waiting, mut running): (Vec<Entering<'_>>, Vec<Permit<'_>>) = Default::default();
        for _ in 0..5000 {
            match random.u8(..6) {
                0 | 1 => waiting.push(Box::pin(admission.enter(random.u64(..3)))),
                2 if !waiting.is_empty() => drop(waiting.swap_remove(random.usize(..waiting.len()))),
                3 if !running.is_empty() => drop(running.swap_remove(random.usize(..running.len()))),
                4 => tokio::time::advance(Duration::from_millis(300)).await,
                _ => waiting.retain_mut(|entering| poll(entering).map(|permit| running.extend(permit)).is_pending()),
            }
            let state = admission.lock();
            assert!(running.len() <= state.running && state.running <= 2 && state.waiting <= 3);
            let could_run = state.users.values().any(|user| user.running == 0 && !user.waiting.is_empty());
            assert!(state.running == 2 || !could_run);
        }
        drop((waiting, running));
        let state = admission.lock();
        assert_eq!((state.users.len(), state.running, state.waiting), (0, 0, 0));
    }
}
