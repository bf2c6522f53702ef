//! Threads, progress and cancellation.

mod pool;

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::{Error, Result};

/// Receives progress reports, and may cancel the work. Any thread may call it.
pub trait Monitor: Sync {
    /// Called when a new stage begins.
    fn stage(&self, _name: &str) {}

    /// Called when `done` of the current `total` tasks are finished.
    fn advance(&self, _done: usize, _total: usize) {}

    /// Whether to stop with [`Error::Interrupted`]. This is polled often, so it should be fast.
    fn is_cancelled(&self) -> bool {
        false
    }
}

impl Monitor for () {}

/// The thread count and the monitor that work runs with. Results never depend on either.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    threads: usize,
    monitor: &'a dyn Monitor,
    reports_progress: bool,
}

impl Default for Runner<'_> {
    /// All cores, and no monitor.
    fn default() -> Self {
        Self { threads: Self::cores(), monitor: &(), reports_progress: true }
    }
}

impl<'a> Runner<'a> {
    /// The maximum thread count: the cores available to this process, or `OMP_NUM_THREADS` if that is less.
    pub fn cores() -> usize {
        static CORES: LazyLock<usize> = LazyLock::new(|| {
            let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
            // OpenMP allows a list, with one number for each level of nesting.
            let setting = std::env::var("OMP_NUM_THREADS").unwrap_or_default();
            let limit = setting.split(',').next().and_then(|first| first.trim().parse::<NonZero<usize>>().ok());
            limit.map_or(cores, |limit| cores.min(limit.get()))
        });
        *CORES
    }

    /// Sets the thread limit to `threads`.
    pub fn with_threads(self, threads: usize) -> Self {
        Self { threads: threads.clamp(1, Self::cores()), ..self }
    }

    /// Lowers the thread limit to `threads`, if it is higher.
    pub fn with_at_most(self, threads: usize) -> Self {
        self.with_threads(threads.min(self.threads))
    }

    /// Reports to `monitor`.
    pub fn with_monitor(self, monitor: &'a dyn Monitor) -> Self {
        Self { monitor, ..self }
    }

    /// The runner for steps too small to report one by one.
    pub fn unreported(self) -> Self {
        Self { reports_progress: false, ..self }
    }

    /// The runner for the inside of a task: one thread and no reports, but still cancellable.
    pub fn within_task(self) -> Self {
        self.unreported().with_threads(1)
    }

    /// Reports the start of the stage `name`.
    pub fn stage(&self, name: &str) {
        if self.reports_progress {
            self.monitor.stage(name);
        }
    }

    /// Reports that `done` of `total` tasks are finished, and fails if the work is cancelled.
    pub fn advance(&self, done: usize, total: usize) -> Result<()> {
        if self.reports_progress {
            self.monitor.advance(done, total);
        }
        self.check()
    }

    /// Fails if the work is cancelled.
    pub fn check(&self) -> Result<()> {
        if self.monitor.is_cancelled() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Runs `first` and `second`, in parallel if a worker thread is available.
    pub(crate) fn join_tasks<A, B: Send>(
        &self,
        first: impl FnOnce() -> A,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        let second = Mutex::new(Some(second));
        let second_result = Mutex::new(None);
        let run_second = || {
            let task = second.lock().unwrap_or_else(PoisonError::into_inner).take();
            if let Some(result) = task.map(|task| task()) {
                *second_result.lock().unwrap_or_else(PoisonError::into_inner) = Some(result);
            }
        };
        let first_result = pool::run_with_workers((self.threads - 1).min(1), &run_second, || {
            let first_result = first();
            run_second();
            first_result
        });
        (
            first_result,
            second_result
                .into_inner()
                .unwrap_or_else(PoisonError::into_inner)
                .expect("the caller or a worker has run `second`"),
        )
    }

    /// The results of `task` on each item, in order. The calling thread also runs tasks.
    pub fn map<I, T, E>(&self, items: I, task: impl Fn(I::Item) -> Result<T, E> + Sync) -> Result<Vec<T>, E>
    where
        I: ExactSizeIterator + Send,
        T: Send,
        E: From<Error> + Send,
    {
        let total = items.len();
        let done = AtomicUsize::new(0);
        let run_and_report = |item| {
            let result = task(item)?;
            self.advance(done.fetch_add(1, Ordering::Relaxed) + 1, total)?;
            Ok(result)
        };
        let threads = self.threads.min(total);
        if threads <= 1 {
            return items.map(run_and_report).collect();
        }
        let queue = Mutex::new(items.enumerate().fuse());
        let results = Mutex::new(Vec::with_capacity(total));
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work = || {
            while let Some((index, item)) = next() {
                let result = run_and_report(item);
                // After a failure, empty the queue. Earlier items have started, so the first error is returned.
                while result.is_err() && next().is_some() {}
                results.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
            }
        };
        pool::run_with_workers(threads - 1, &work, work);
        let mut results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
        results.sort_unstable_by_key(|&(index, _)| index);
        results.into_iter().map(|(_, result)| result).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn map_runs_each_item_once_and_preserves_order() {
        for count in (0..2000).map(|round| round % 9) {
            let calls = AtomicUsize::new(0);
            let square = |k: usize| Ok::<_, Error>((k * k, calls.fetch_add(1, Ordering::Relaxed)).0);
            assert_eq!(Runner::default().map(0..count, square), Ok((0..count).map(|k| k * k).collect()));
            assert_eq!(calls.into_inner(), count);
        }
    }

    #[test]
    fn panic_on_any_thread_propagates_to_the_caller() {
        for failing_index in 0..8 {
            let task = |k: usize| {
                std::thread::sleep(std::time::Duration::from_millis(1));
                if k == failing_index { panic!("on purpose") } else { Ok::<_, Error>(k) }
            };
            assert!(std::panic::catch_unwind(|| Runner::default().map(0..8, task)).is_err());
        }
        assert_eq!(Runner::default().join_tasks(|| 1, || 2), (1, 2));
    }
}
