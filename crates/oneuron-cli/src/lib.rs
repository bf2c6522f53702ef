//! The `oneuron` command as a function, which the binary and the Python package both call.

mod arguments;
mod commands;
mod failure;
mod output;
mod pictures;
mod progress;
mod signals;

use std::ffi::OsString;
use std::num::NonZero;

use clap::Parser;
use oneuron::Runner;

use commands::Command;
use progress::Progress;

/// Fit, analyze and simulate the one-neuron model y ≈ scale·σ(x·w + intercept) + offset
#[derive(Parser)]
#[command(name = "oneuron", bin_name = "oneuron", version, after_help = EXIT_STATUS, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Use at most this many threads; results do not depend on it [default: OMP_NUM_THREADS, or all cores]
    #[arg(long, global = true, value_name = "N", display_order = 100)]
    threads: Option<NonZero<usize>>,
}

const EXIT_STATUS: &str = "Exit status: 0 done, 1 bad input or failure, 2 bad usage, 3 a doubtful or stopped result.";

/// How a command that did not fail has ended.
#[derive(Clone, Copy)]
enum Outcome {
    Done = 0,
    Doubtful = 3,
}

/// Runs the command with these arguments, the first of which is its name, and gives its exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(usage) => return usage.print().map_or(1, |()| usage.exit_code() as u8),
    };
    // A decoder's panic on a damaged file becomes an error, so its own message would only confuse.
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.location().is_none_or(|place| {
            !["parquet-", "arrow-", "flatbuffers-", "calamine-"].iter().any(|name| place.file().contains(name))
        }) {
            usual(panic);
        }
    }));
    signals::listen();
    let progress = Progress::start();
    let runner = Runner::default().with_threads(cli.threads.map_or(usize::MAX, NonZero::get)).with_monitor(&progress);
    let result = cli.command.run(&runner);
    progress::clear();
    result.map_or_else(|failure| failure.report(), |outcome| outcome as u8)
}
