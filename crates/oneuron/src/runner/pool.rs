//! The global pool of worker threads, which run concurrently with their callers.
//!
//! A scope would block the caller until each worker had started: until a thread woke, or another caller's long task
//! ended. That can take longer than a whole pass. So a job is optional for workers, and one that starts late finds
//! the job revoked.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder, Yield, yield_now};

use super::Runner;

/// How long a thread spins before it blocks. Waking it would take about as long.
const SPIN_DURATION: Duration = Duration::from_micros(100);
/// How long a worker waits for another job before it returns to the pool.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

type WorkerTask<'a> = &'a (dyn Fn() + Sync);

/// A task that workers may run until this value is dropped.
struct ScopedJob(Arc<RwLock<Option<WorkerTask<'static>>>>);

/// The pool of one process. A forked child inherits it without its threads, and so appends a pool of its own.
struct Pools {
    process_id: u32,
    /// `None` if threads cannot be spawned.
    pool: Option<ThreadPool>,
    /// Notified for each job, to wake the workers in `wait_for_jobs`.
    condvar: (Mutex<()>, Condvar),
    child_pools: OnceLock<Box<Self>>,
}

impl Pools {
    fn start() -> Self {
        let builder = ThreadPoolBuilder::new().num_threads(Runner::cores() - 1).thread_name(|_| "oneuron".into());
        Self {
            process_id: std::process::id(),
            pool: builder.build().ok(),
            condvar: Default::default(),
            child_pools: OnceLock::new(),
        }
    }

    fn get_for_current_process() -> &'static Self {
        static POOLS: OnceLock<Pools> = OnceLock::new();
        let process_id = std::process::id();
        let mut pools = POOLS.get_or_init(Self::start);
        while pools.process_id != process_id {
            pools = pools.child_pools.get_or_init(|| Box::new(Self::start()));
        }
        pools
    }

    /// Keeps a worker ready for the next job: it spins for `SPIN_DURATION`, then blocks until `IDLE_TIMEOUT`.
    ///
    /// An idle thread of the pool would keep yielding its core instead. Beside a thread that spins, as NumPy's do, it
    /// would then miss the next tenth of a second.
    fn wait_for_jobs(&self) {
        thread_local!(static IS_WAITING: Cell<bool> = const { Cell::new(false) });
        // Jobs that run inside `yield_now` re-enter this function.
        if IS_WAITING.replace(true) {
            return;
        }
        let mut idle_since = Instant::now();
        while idle_since.elapsed() < IDLE_TIMEOUT {
            if yield_now() == Some(Yield::Executed) {
                idle_since = Instant::now();
            } else if idle_since.elapsed() > SPIN_DURATION {
                let (lock, condvar) = &self.condvar;
                drop(condvar.wait_timeout(lock.lock().unwrap_or_else(PoisonError::into_inner), IDLE_TIMEOUT));
            }
        }
        IS_WAITING.set(false);
    }
}

/// Runs `caller_task` while up to `worker_count` threads call `worker_task`. Returns once no worker is in that call.
pub(super) fn run_with_workers<T>(worker_count: usize, worker_task: WorkerTask, caller_task: impl FnOnce() -> T) -> T {
    let pools = (worker_count > 0).then(Pools::get_for_current_process);
    let Some(pools @ Pools { pool: Some(pool), .. }) = pools else { return caller_task() };
    let panic = Mutex::new(None);
    let worker_task: WorkerTask = &|| {
        if let Err(cause) = catch_unwind(AssertUnwindSafe(worker_task)) {
            *panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(cause);
        }
    };
    #[allow(unsafe_code)]
    // SAFETY: workers use the reference only under the read lock. `job` clears it under the write lock when it is
    // dropped, which is before this function returns or unwinds.
    let worker_task = unsafe { std::mem::transmute::<WorkerTask, WorkerTask<'static>>(worker_task) };
    let job = ScopedJob(Arc::new(RwLock::new(Some(worker_task))));
    for _ in 0..worker_count {
        let shared_task = Arc::clone(&job.0);
        pool.spawn(move || {
            if let Ok(Some(worker_task)) = shared_task.try_read().as_deref() {
                worker_task();
            }
            pools.wait_for_jobs();
        });
        pools.condvar.1.notify_one();
    }
    let result = caller_task();
    drop(job);
    match panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
        Some(cause) => resume_unwind(cause),
        None => result,
    }
}

impl Drop for ScopedJob {
    fn drop(&mut self) {
        let start_time = Instant::now();
        while self.0.try_write().is_err() && start_time.elapsed() < SPIN_DURATION {
            std::hint::spin_loop();
        }
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}
