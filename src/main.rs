fn main() -> std::process::ExitCode {
    recap::cli::main()
}
