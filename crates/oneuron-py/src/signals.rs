//! Running with the GIL released, while still handling Ctrl-C.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, ThreadId};
use std::time::Instant;

use oneuron::Runner;
use oneuron::runner::Monitor;
use pyo3::prelude::*;

use crate::errors::Result;

/// Milliseconds between checks of Python's signals, each of which must acquire the GIL.
const SIGNAL_CHECK_INTERVAL_MS: u64 = 50;

struct SignalMonitor {
    caller_thread: ThreadId,
    start_time: Instant,
    last_check_ms: AtomicU64,
    python_error: OnceLock<PyErr>,
    /// Called with the completed and the total task counts.
    progress: Option<Py<PyAny>>,
}

impl Monitor for SignalMonitor {
    fn advance(&self, completed: usize, total: usize) {
        if let Some(Err(error)) =
            self.progress.as_ref().map(|progress| Python::attach(|py| progress.call1(py, (completed, total)).map(drop)))
        {
            self.python_error.get_or_init(|| error);
        }
    }

    fn is_cancelled(&self) -> bool {
        let now = self.start_time.elapsed().as_millis() as u64;
        if now >= self.last_check_ms.load(Ordering::Relaxed) + SIGNAL_CHECK_INTERVAL_MS
            && thread::current().id() == self.caller_thread
        {
            self.last_check_ms.store(now, Ordering::Relaxed);
            if let Err(error) = Python::attach(|py| py.check_signals()) {
                self.python_error.get_or_init(|| error);
            }
        }
        self.python_error.get().is_some()
    }
}

/// Runs `task` on `n_jobs` threads, as scikit-learn counts them, except that `None` is all cores.
pub(crate) fn run_detached<T: Send>(
    py: Python,
    n_jobs: Option<isize>,
    task: impl FnOnce(&Runner) -> oneuron::Result<T> + Send,
) -> Result<T> {
    run_with_progress(py, n_jobs, None, task)
}

/// Like [`run_detached`], with reports to `progress`.
pub(crate) fn run_with_progress<T: Send>(
    py: Python,
    n_jobs: Option<isize>,
    progress: Option<Py<PyAny>>,
    task: impl FnOnce(&Runner) -> oneuron::Result<T> + Send,
) -> Result<T> {
    let threads = match n_jobs.unwrap_or(-1) {
        0 => return Err(oneuron::Error::Invalid("n_jobs must not be 0".into()).into()),
        count @ 1.. => count.unsigned_abs(),
        negative_count => Runner::cores().saturating_add_signed(negative_count + 1),
    };
    let (caller_thread, start_time) = (thread::current().id(), Instant::now());
    let signals = SignalMonitor {
        caller_thread,
        start_time,
        last_check_ms: AtomicU64::new(0),
        python_error: OnceLock::new(),
        progress,
    };
    let result = py.detach(|| task(&Runner::default().with_threads(threads).with_monitor(&signals)));
    match (result, signals.python_error.into_inner()) {
        (Err(_), Some(python_error)) => Err(python_error.into()),
        (result, _) => Ok(result?),
    }
}
