//! Runs the command in a folder of its own.

use std::path::PathBuf;
use std::process::Command;

pub struct Folder(tempfile::TempDir);

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// `line` is the arguments, separated by spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sqlhop"));
        command.args(line.split(' ')).current_dir(self.0.path());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
        Ran { code: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.code, 0, "{line}: {}", ran.stderr);
        ran.stdout
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// Asserts that it exits with `code` and one line that holds `words`.
    #[track_caller]
    pub fn refuses(&self, line: &str, code: i32, words: &str) {
        let Ran { code: found, stdout, stderr } = self.run(line);
        assert_eq!(
            (found, stdout.as_str(), stderr.lines().count()),
            (code, "", 1),
            "{line}: {stderr}"
        );
        assert!(stderr.contains(words), "{line}: {stderr}");
    }

    /// A folder whose `a.hop` is a copy of a capture in `tests/data`.
    pub fn with_capture(data: &str) -> Self {
        let folder = Self::new();
        std::fs::copy(data_file(data), folder.path("a.hop")).unwrap();
        folder
    }

    /// Imports a file of `tests/data`.
    pub fn import(&self, data: &str, capture: &str) {
        let data = data_file(data);
        let ran = self.command(&format!("import --capture {capture}")).arg(data).output().unwrap();
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    }
}

fn data_file(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}
