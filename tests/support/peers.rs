//! The scripts in `tests/clients/`, with their packages installed on first use.

use std::process::Command;
use std::sync::Once;

use super::{isolated, repository, run};

pub(crate) fn node(script: &str) -> Command {
    static INSTALLED: Once = Once::new();
    let folder = repository().join("tests/clients/node");
    INSTALLED.call_once(|| {
        succeed(Command::new("npm").args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).current_dir(&folder));
    });
    let mut command = isolated("node");
    command.arg(script).current_dir(folder);
    command
}

/// Each script has an environment of its own, since their packages need different versions of the MCP SDK.
pub(crate) fn python(script: &str, package: &str) -> Command {
    let environment = format!("{}/{script}.venv", env!("CARGO_TARGET_TMPDIR"));
    succeed(Command::new("python3").args(["-m", "venv", &environment]));
    succeed(Command::new(format!("{environment}/bin/pip")).args(["install", "--quiet", package]));
    let mut command = isolated(&format!("{environment}/bin/python"));
    command.arg(repository().join("tests/clients/python").join(script));
    command
}

/// Gives what it printed.
#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let outcome = run(command);
    assert_eq!(outcome.code, Some(0), "{}{}", outcome.stdout, outcome.stderr);
    outcome.stdout
}
