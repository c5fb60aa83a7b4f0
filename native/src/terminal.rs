//! Standard output and error. Names and attributes come from strangers' files, and must not steer the terminal.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// Leaves out all notes from now on.
pub fn hush() {
    IS_QUIET.store(true, Ordering::Relaxed);
}

/// Tells the user something on stderr. If nobody reads that any more, the work goes on.
pub fn note(text: impl std::fmt::Display) {
    if !IS_QUIET.load(Ordering::Relaxed) {
        _ = writeln!(stderr(), "note: {text}");
    }
}

/// [`note`], for each.
pub fn notes(all: impl IntoIterator<Item = impl std::fmt::Display>) {
    all.into_iter().for_each(note);
}

/// Standard output.
pub fn stdout() -> impl Write {
    Escaping(io::stdout().lock())
}

/// Standard error.
pub fn stderr() -> impl Write {
    Escaping(io::stderr().lock())
}

/// Writes control characters, but for tabs and line ends, as `\u001b`, which also keeps JSON and YAML what they were.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(bytes);
        let mut done = 0;
        for (at, letter) in text.char_indices().filter(|(_, it)| it.is_control() && !matches!(it, '\t' | '\n')) {
            write!(self.0, "{}\\u{:04x}", &text[done..at], u32::from(letter))?;
            done = at + letter.len_utf8();
        }
        self.0.write_all(text[done..].as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
