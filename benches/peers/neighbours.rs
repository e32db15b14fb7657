//! An application that shares the relay's host, and computes on every core.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

pub struct Neighbours {
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<u64>>,
}

impl Neighbours {
    pub fn start() -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let start = |_| {
            let stop = stop.clone();
            thread::spawn(move || {
                let (mut steps, mut state) = (0, 1u64);
                while !stop.load(Ordering::Relaxed) {
                    state = black_box(state ^ state >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15);
                    steps += 1;
                }
                steps
            })
        };
        let threads = (0..thread::available_parallelism().map_or(1, usize::from)).map(start);
        Self { threads: threads.collect(), stop }
    }

    /// The steps that they made.
    pub fn stop(self) -> u64 {
        self.stop.store(true, Ordering::Relaxed);
        self.threads.into_iter().filter_map(|thread| thread.join().ok()).sum()
    }
}
