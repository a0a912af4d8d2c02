use std::process::ExitCode;

fn main() -> ExitCode {
    copycliff::main()
}
