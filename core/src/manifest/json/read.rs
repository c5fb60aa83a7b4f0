//! Streams a JSON manifest into a table.

use std::cell::Cell;
use std::io::{self, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::SOURCES_KEY;
use super::tokens::{Scalar, Tokens};
use crate::dataset::{ChunkRef, SourceFile};
use crate::manifest::builder::{Builder, Taken};
use crate::manifest::template::Named;
use crate::manifest::{Form, Kind, Manifest, ManifestError, Problem, Progress, generate, limits};

const GZIP: &[u8] = &[0x1f, 0x8b];
/// References between reports of progress.
const REPORT_EVERY: u64 = 1 << 15;

/// Whether a file that starts with `head` is JSON or gzipped JSON.
pub fn looks_like_json(head: &[u8]) -> bool {
    let mut inflated = [0; 256];
    let len = head.starts_with(GZIP).then(|| flate2::bufread::GzDecoder::new(head).read(&mut inflated).unwrap_or(0));
    let text = len.map_or(head, |len| &inflated[..len]);
    matches!(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start().first(), Some(b'{' | b'['))
}

/// Reads a JSON manifest, gzipped or not. A JSON list gives one manifest for each of its items.
///
/// `name` is what messages call it, and `progress` counts the bytes taken from `input`.
///
/// ```
/// let text = r#"{"v/.zarray": {"zarr_format": 2, "shape": [4], "chunks": [2], "dtype": "<f4", "order": "C",
///     "fill_value": null, "compressor": null, "filters": null}, "v/1": ["a.nc", 100, 8]}"#;
/// let manifests = zarrplan_core::manifest::read_json("refs.json", text.as_bytes(), &|_| {})?;
/// assert_eq!(manifests[0].locate("v/1").unwrap().to_string(), "v/1: 8 bytes at offset 100 in a.nc");
/// # Ok::<(), zarrplan_core::manifest::ManifestError>(())
/// ```
pub fn read_json(name: &str, input: impl Read, progress: &dyn Fn(Progress)) -> Result<Vec<Manifest>, ManifestError> {
    let (stored, expanded, references) = (Cell::new(0), Cell::new(0), Cell::new(0));
    let tick = || {
        references.set(references.get() + 1);
        if references.get() % REPORT_EVERY == 0 {
            progress(Progress { done: stored.get(), total: None, references: references.get() });
        }
    };
    let read = || {
        let mut input = Counted { input, count: &stored, stored: &stored };
        let mut head = Vec::new();
        input.by_ref().take(GZIP.len() as u64).read_to_end(&mut head)?;
        let mut input = head.chain(input);
        if head != GZIP {
            return document(name, &mut Tokens::new(&mut input)?, &tick);
        }
        let mut inflated =
            Counted { input: flate2::read::MultiGzDecoder::new(input), count: &expanded, stored: &stored };
        document(name, &mut Tokens::new(&mut inflated)?, &tick)
    };
    read().map_err(|problem| ManifestError::new(name, problem))
}

/// Counts what is read, and stops when that is out of all proportion to the stored bytes behind it.
struct Counted<'a, R> {
    input: R,
    count: &'a Cell<u64>,
    stored: &'a Cell<u64>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(buffer)?;
        self.count.set(self.count.get() + len as u64);
        limits::check_expansion(self.stored.get(), self.count.get()).map_err(io::Error::other)?;
        Ok(len)
    }
}

fn document(name: &str, tokens: &mut Tokens, tick: &dyn Fn()) -> Result<Vec<Manifest>, Problem> {
    let (mut manifests, mut taken) = (Vec::new(), Taken::default());
    match tokens.peek()? {
        Some(b'{') => manifests.push(manifest(name, tokens, &mut taken, tick)?),
        Some(b'[') => {
            tokens.items(|tokens| {
                let item = manifest(&format!("{name}[{}]", manifests.len()), tokens, &mut taken, tick)?;
                manifests.push(item);
                Ok(())
            })?;
        }
        Some(_) => return Err(tokens.expected("`{` or `[`")),
        None => {}
    }
    if tokens.peek()?.is_some() {
        return Err(tokens.expected("the end"));
    }
    if manifests.is_empty() { Err(Problem::NotAManifest) } else { Ok(manifests) }
}

/// Reads one manifest, and adds it to what those before it have `taken`.
fn manifest(name: &str, tokens: &mut Tokens, taken: &mut Taken, tick: &dyn Fn()) -> Result<Manifest, Problem> {
    // Until `version` or `refs` shows up, this may be version 0, where every key is a reference.
    let mut form = Form::Json0;
    let mut builder = Builder::after(*taken);
    let (mut named, mut generators, mut sources, mut scratch) = (Named::new(), None, Vec::new(), Vec::new());
    tokens.members(|tokens, key| {
        let next = tokens.peek()?;
        if form == Form::Json0 && (key == "version" || (key, next) == ("refs", Some(b'{'))) {
            (form, builder) = (Form::Json1, Builder::after(*taken));
        }
        match (key, next) {
            ("version", _) => match tokens.text()?.as_str() {
                "1" | "1.0" => {}
                other => {
                    return Err(Problem::Invalid(format!(
                        "its `version` is {other:.20}; only the number 1, or none, is known"
                    )));
                }
            },
            ("refs", _) if form == Form::Json1 => {
                tokens.members(|tokens, key| entry(tokens, key, &mut builder, &mut scratch).map(|()| tick()))?;
            }
            ("templates", Some(b'{')) => {
                let invalid = |error| Problem::Invalid(format!("`templates` is not valid: {error}"));
                named = serde_json::from_str(&tokens.text()?).map_err(invalid)?;
            }
            ("gen", Some(b'[' | b'{')) => generators = Some(tokens.text()?),
            (SOURCES_KEY, Some(b'{')) => sources = read_sources(tokens)?,
            _ if form == Form::Json1 => _ = tokens.text()?,
            _ => entry(tokens, key, &mut builder, &mut scratch).map(|()| tick())?,
        }
        Ok(())
    })?;
    builder.place_waiting()?;
    builder.render_paths(&named)?;
    if let Some(text) = generators {
        let listed = builder.references();
        generate::expand(&text, &named, &mut builder, tick)?;
        if builder.references() > listed {
            builder.flag(Kind::Generated, None, &format!("{} made by `gen`", builder.references() - listed));
        }
    }
    *taken = builder.taken;
    builder.finish(name, form, sources)
}

/// Reads the value of one key.
fn entry(tokens: &mut Tokens, key: &str, builder: &mut Builder, text: &mut Vec<u8>) -> Result<(), Problem> {
    text.clear();
    match tokens.peek()? {
        Some(b'[') => match reference(tokens, text)? {
            Some((offset, len)) => builder.range(text, offset, len).and_then(|chunk| builder.add(key, chunk)),
            None => builder.reject(key),
        },
        Some(b'{') => builder.add_bytes(key, tokens.text()?.as_bytes()),
        Some(b'"') => {
            tokens.string(text, limits::VALUE_BYTES)?;
            match text.strip_prefix(b"base64:").map(|encoded| STANDARD.decode(encoded.trim_ascii_end())) {
                None => builder.add_bytes(key, text),
                Some(Ok(bytes)) => builder.add_bytes(key, &bytes),
                Some(Err(_)) => builder.reject(key),
            }
        }
        _ => tokens.scalar().and_then(|_| builder.reject(key)),
    }
}

/// Reads `[url]` or `[url, offset, length]`. A null URL leaves `url` empty.
fn reference(tokens: &mut Tokens, url: &mut Vec<u8>) -> Result<Option<(u64, u64)>, Problem> {
    let (mut items, mut count) = ([Scalar::Other; 4], 0);
    tokens.items(|tokens| {
        items[count.min(3)] = match tokens.peek()? {
            Some(b'"') if count == 0 => tokens.string(url, limits::NAME_BYTES).map(|()| Scalar::Null)?,
            _ => tokens.scalar()?,
        };
        count = (count + 1).min(4);
        Ok(())
    })?;
    Ok(match items[..count] {
        [Scalar::Null] => Some((0, ChunkRef::WHOLE_FILE)),
        [Scalar::Null, Scalar::Count(offset), Scalar::Count(len)] if offset.saturating_add(len) < 1 << 63 => {
            Some((offset, len))
        }
        _ => None,
    })
}

/// Reads the value of [`SOURCES_KEY`].
pub(in crate::manifest) fn read_sources(tokens: &mut Tokens) -> Result<Vec<SourceFile>, Problem> {
    let mut sources = Vec::new();
    tokens.members(|tokens, location| {
        let mut file = SourceFile { location: location.to_owned(), ..SourceFile::default() };
        tokens.members(|tokens, key| {
            let value = tokens.text()?;
            match key {
                "size" => file.size = value.parse().ok(),
                "modified_ns" => file.modified = value.parse().ok(),
                "etag" => file.etag = serde_json::from_str(&value).ok(),
                _ => {}
            }
            Ok(())
        })?;
        sources.push(file);
        Ok(())
    })?;
    Ok(sources)
}
