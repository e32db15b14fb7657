//! Hands items from the thread that makes them to a second that uses them, in batches.

use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};

/// Of the items in one batch. Each batch may have to wake a thread, which a virtual machine is slow at.
const BATCH_BYTES: usize = 1 << 20;
/// Batches that may wait for the second thread.
const WAITING: usize = 2;

/// The second thread's end of a [`pipe`].
pub struct Piped<T> {
    batches: Receiver<Vec<T>>,
    spent: Sender<Vec<T>>,
    batch: Vec<T>,
    taken: usize,
}

impl<T> Piped<T> {
    /// Lends the next item. It goes back to be dropped by the thread that made it, since freeing
    /// another thread's memory makes the two fight over the allocator's lock.
    pub fn lend(&mut self) -> Option<&mut T> {
        if self.taken == self.batch.len() {
            let next = self.batches.recv().ok()?;
            // After the last batch is made, nobody waits for the spent ones.
            let _ = self.spent.send(std::mem::replace(&mut self.batch, next));
            self.taken = 0;
        }
        self.taken += 1;
        self.batch.get_mut(self.taken - 1)
    }
}

/// Runs `consume` on a second thread while this one makes the next items. `weight` is an item's
/// memory in bytes, which bounds how far ahead it gets.
pub fn pipe<T: Send, R: Send>(
    items: impl Iterator<Item = T>,
    weight: impl Fn(&T) -> usize,
    consume: impl FnOnce(Piped<T>) -> R + Send,
) -> R {
    let (made, batches) = sync_channel(WAITING);
    let (spent, to_reuse) = channel();
    std::thread::scope(|scope| {
        let piped = Piped { batches, spent, batch: Vec::new(), taken: 0 };
        let consumer = scope.spawn(move || consume(piped));
        let mut items = items.peekable();
        while items.peek().is_some() {
            let mut batch: Vec<T> = to_reuse.try_recv().unwrap_or_default();
            batch.clear();
            let mut bytes = 0;
            while bytes < BATCH_BYTES
                && let Some(item) = items.next()
            {
                bytes += weight(&item);
                batch.push(item);
            }
            if made.send(batch).is_err() {
                break;
            }
        }
        drop(made);
        consumer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(mut piped: Piped<usize>) -> Vec<usize> {
        std::iter::from_fn(|| piped.lend().copied()).collect()
    }

    #[test]
    fn every_item_arrives_in_order_however_the_batches_fall() {
        for count in [0, 1, 4, 5, 1000] {
            assert_eq!(pipe(0..count, |_| BATCH_BYTES / 4, all), Vec::from_iter(0..count));
        }
    }

    #[test]
    fn a_consumer_that_stops_early_stops_the_maker() {
        assert_eq!(pipe(7.., |_| BATCH_BYTES, |mut piped| piped.lend().copied()), Some(7));
    }
}
