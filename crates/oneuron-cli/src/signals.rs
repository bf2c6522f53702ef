//! Ctrl-C, and the system's request to end.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

/// Work stops at its next check. This is how long it may take to reach one, since a wait for input has none.
const GRACE: Duration = Duration::from_secs(1);
const POLLING: Duration = Duration::from_millis(100);

/// The signal that came, or 0.
static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

pub(crate) fn listen() {
    for signal in [SIGINT, SIGTERM] {
        // Without a handler, the signal still ends the process.
        signal_hook::flag::register_usize(signal, RECEIVED.clone(), signal as usize).ok();
    }
    // A limit on the size of files then makes a write fail, in place of ending the process.
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default()).ok();
    let watch = || {
        while !is_received() {
            std::thread::sleep(POLLING);
        }
        std::thread::sleep(GRACE);
        oneuron_io::abandon_outputs(exit_status().into())
    };
    std::thread::Builder::new().spawn(watch).ok();
}

pub(crate) fn is_received() -> bool {
    RECEIVED.load(Ordering::Relaxed) != 0
}

/// The status that a shell gives to a process that the signal has ended.
pub(crate) fn exit_status() -> u8 {
    128 + RECEIVED.load(Ordering::Relaxed) as u8
}
