//! A limit that one recording never reached may show in another, under a delay.

use crate::application::Application;
use crate::model::{PoolSize, Source};

impl Application {
    /// Gives a site the limit that it reaches in a `slower` recording, unless it has one.
    pub fn take_limit_from(&mut self, slower: &Self) {
        if let Some(most) = slower.most_pages_at_once().filter(|_| self.serves_pages()) {
            self.limit_to(most);
        }
    }

    /// In all, if it is seen to be able to do no more. A site whose threads are always busy looks
    /// like a job with as many workers.
    fn most_pages_at_once(&self) -> Option<u32> {
        match (self.model.pool, self.model.threads, self.candidates[0]) {
            (PoolSize::Plateau(size), ..) => Some(size.saturating_mul(self.model.processes)),
            (_, PoolSize::Plateau(threads), _) => Some(threads),
            (.., Source::Workers(count) | Source::Queue(count)) if count > 1 => Some(count),
            _ => None,
        }
    }

    fn limit_to(&mut self, most: u32) {
        let model = &mut self.model;
        // Each user is busy with one page at a time, and that is no limit.
        if self.candidates.iter().any(|it| matches!(*it, Source::Users(users) if users <= most)) {
            return;
        }
        let (limit, size) = match model.threads {
            PoolSize::None => (&mut model.pool, most.div_ceil(model.processes.max(1))),
            _ => (&mut model.threads, most),
        };
        let has_room = self.pools.iter().all(|pool| pool.open <= size);
        if has_room && matches!(limit, PoolSize::Unknown(_) | PoolSize::Unlimited) {
            *limit = PoolSize::Plateau(size);
            for pool in &mut self.pools {
                pool.size = *limit;
            }
        }
    }
}
