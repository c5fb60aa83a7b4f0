//! Writes the JSON that every reader takes: version 1, metadata as strings, and no templates.

use std::io::{self, BufWriter, Write};

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::SOURCES_KEY;
use crate::dataset::SourceFile;
use crate::manifest::{Manifest, Target};

impl Manifest {
    /// Writes it as JSON, one key to a line.
    pub fn write_json(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        out.write_all(b"{\"version\":1,\n\"refs\":{")?;
        let mut lead = "\n";
        for (key, text) in &self.documents {
            write!(out, "{}{}:{}", std::mem::replace(&mut lead, ",\n"), Value::from(&**key), Value::from(&**text))?;
        }
        for row in self.rows(0) {
            out.write_all(b",\n")?;
            serde_json::to_writer(&mut out, &row.key())?;
            out.write_all(b":")?;
            match row.target {
                Target::Inline(bytes) => write!(out, "\"base64:{}\"", Base64Display::new(bytes, &STANDARD))?,
                Target::File(file) => serde_json::to_writer(&mut out, &[&file.location])?,
                Target::Range { file, offset, len } => serde_json::to_writer(&mut out, &(&file.location, offset, len))?,
                Target::Absent => out.write_all(b"null")?,
            }
        }
        out.write_all(b"\n},\n")?;
        write_sources(&self.files, &mut out)?;
        out.write_all(b"}\n")?;
        out.flush()
    }

    /// Writes it as gzipped JSON.
    pub fn write_gzip(&self, out: impl Write) -> io::Result<()> {
        let mut deflated = flate2::write::GzEncoder::new(out, flate2::Compression::new(4));
        self.write_json(&mut deflated)?;
        deflated.finish()?.flush()
    }
}

/// Writes [`SOURCES_KEY`] and its value.
pub fn write_sources(files: &[SourceFile], out: &mut impl Write) -> io::Result<()> {
    write!(out, "\"{SOURCES_KEY}\":{{")?;
    for (at, file) in files.iter().filter(|file| file.size.is_some()).enumerate() {
        let facts = json!({"size": file.size, "modified_ns": file.modified, "etag": file.etag});
        write!(out, "{}\n{}:{facts}", if at > 0 { "," } else { "" }, Value::from(&*file.location))?;
    }
    out.write_all(b"\n}")
}
