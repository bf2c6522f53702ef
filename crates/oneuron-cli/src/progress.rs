//! The progress bar.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use oneuron::runner::Monitor;

/// Work that ends sooner than this shows no bar.
const DELAY: Duration = Duration::from_millis(300);

static BAR: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("{msg} {bar:30} {elapsed}").expect("the template is valid");
    ProgressBar::hidden().with_style(style)
});

pub(crate) struct Progress {
    began: Instant,
    is_shown: AtomicBool,
}

impl Progress {
    pub fn start() -> Self {
        Self { began: Instant::now(), is_shown: AtomicBool::new(false) }
    }
}

/// Removes the bar, for something to be printed in its place.
pub(crate) fn clear() {
    BAR.finish_and_clear();
    BAR.set_draw_target(ProgressDrawTarget::hidden());
}

impl Monitor for Progress {
    fn stage(&self, name: &str) {
        BAR.set_message(name.to_owned());
    }

    fn advance(&self, done: usize, total: usize) {
        if self.began.elapsed() > DELAY {
            if !self.is_shown.swap(true, Ordering::Relaxed) && !BAR.is_finished() {
                BAR.set_draw_target(ProgressDrawTarget::stderr());
            }
            BAR.update(|state| {
                state.set_len(total as u64);
                state.set_pos(done as u64);
            });
        }
    }

    fn is_cancelled(&self) -> bool {
        crate::signals::is_received()
    }
}
