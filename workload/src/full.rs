//! A limit that one recording never reached may show in another, under a delay.

use crate::application::Application;
use crate::model::{PoolSize, Source};
use crate::workload::Workload;

impl Workload {
    /// Gives each site the limit that its namesake reaches in `slower`, unless it has one.
    pub fn take_limits_from(&mut self, slower: &Self) {
        for site in self.applications.iter_mut().filter(|it| it.serves_pages()) {
            let namesake = slower.applications.iter().find(|it| it.name == site.name);
            if let Some(most) = namesake.and_then(Application::most_pages_at_once) {
                site.limit_to(most);
            }
        }
    }
}

impl Application {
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
