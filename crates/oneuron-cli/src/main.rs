//! The `oneuron` command.

fn main() -> std::process::ExitCode {
    oneuron_cli::run(std::env::args_os()).into()
}
