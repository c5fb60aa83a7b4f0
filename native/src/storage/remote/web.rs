//! Reading from web servers.
//!
//! This uses the HTTP client directly, so that a signed URL goes out byte for byte and appears in no error.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use futures::TryStreamExt;
use reqwest::header::{CONTENT_RANGE, ETAG, HeaderName, LAST_MODIFIED, RANGE};
use reqwest::{Response, StatusCode};
use url::Url;
use zarrplan_core::size::{ByteSize, MIB};

use super::request::{self, Retrier, TRANSIENT, UNREACHABLE};
use super::{Object, Remotes, Version};
use crate::storage::store::{Backend, present};
use crate::storage::{Entry, Lock, ObjectWriter, join};

/// From a server that ignores `Range`, every read starts at the top of the file. That is bearable up to this size.
const UNRANGED_BYTES: u64 = 16 * MIB;
/// A document is held whole, and a server could send one without end.
const DOCUMENT_BYTES: u64 = 4096 * MIB;

/// The connections to all web servers.
pub(super) struct Server {
    client: reqwest::Client,
    retrier: Retrier,
}

impl Server {
    pub(super) fn new() -> io::Result<Self> {
        let _context = request::runtime()?.enter();
        let client = reqwest::Client::builder()
            .user_agent(concat!("zarrplan/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(request::CONNECT_TIMEOUT)
            .read_timeout(request::READ_TIMEOUT)
            // On a redirect it would hand the signed URL to the next host.
            .referer(false)
            .http1_only();
        Ok(Self { client: client.build().map_err(failed)?, retrier: Retrier::default() })
    }
}

fn failed(error: reqwest::Error) -> io::Error {
    let kind = match () {
        () if error.is_builder() || error.is_redirect() => ErrorKind::Other,
        () if error.is_connect() => UNREACHABLE,
        () => TRANSIENT,
    };
    request::transport_error(&error.without_url(), kind)
}

/// One URL.
pub(super) struct Page {
    server: Arc<Server>,
    url: Url,
}

impl Page {
    /// `below` goes between the path of `url` and its query.
    pub(super) fn new(server: Arc<Server>, url: &str, below: &str) -> io::Result<Self> {
        let mut url = Url::parse(url).map_err(|cause| io::Error::other(format!("it is not a valid URL: {cause}")))?;
        if !below.is_empty() {
            url.set_path(&format!("{}{below}", url.path().trim_end_matches('/')));
        }
        Ok(Self { server, url })
    }

    async fn send(&self, range: Option<String>) -> io::Result<Response> {
        let request =
            range.into_iter().fold(self.server.client.get(self.url.clone()), |it, range| it.header(RANGE, range));
        let response = request.send().await.map_err(failed)?;
        match response.status() {
            StatusCode::OK | StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE => Ok(response),
            status => Err(request::status_error(status, None, "the URL needs a login, or its signature has expired")),
        }
    }

    async fn whole(response: Response, limit: u64, too_long: impl Fn() -> io::Error) -> io::Result<Vec<u8>> {
        let (mut bytes, mut body) = (Vec::new(), response.bytes_stream());
        while let Some(piece) = body.try_next().await.map_err(failed)? {
            if (bytes.len() + piece.len()) as u64 > limit {
                return Err(too_long());
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes)
    }

    async fn try_fetch(&self, offset: u64, buffer: &mut [u8]) -> io::Result<Version> {
        let end = offset + buffer.len() as u64;
        let response = self.send(Some(format!("bytes={offset}-{}", end - 1))).await?;
        let header = |name: HeaderName| response.headers().get(name).and_then(|value| value.to_str().ok());
        let modified = header(LAST_MODIFIED).and_then(|text| chrono::DateTime::parse_from_rfc2822(text).ok());
        // Mirrors behind one name give one file different tags, so the date is the better witness.
        let etag = header(ETAG).filter(|_| modified.is_none()).map(str::to_owned);
        let version = |size| Version { size, modified: modified.and_then(|it| it.timestamp_nanos_opt()), etag };
        let reach = |size: u64| (end.min(size) - offset.min(size)) as usize;
        let no_ranges = || {
            let limit = ByteSize(UNRANGED_BYTES);
            io::Error::other(format!("the server ignores `Range` and the file is over {limit}; download it first"))
        };
        let (skip, size) = match (response.status(), response.content_length()) {
            (StatusCode::RANGE_NOT_SATISFIABLE, _) => return Ok(version(0)),
            (StatusCode::PARTIAL_CONTENT, _) => {
                let sent = header(CONTENT_RANGE).and_then(content_range);
                let (first, _, size) = sent
                    .filter(|&(first, last, size)| first <= offset && last >= end.min(size).saturating_sub(1))
                    .ok_or_else(|| {
                        io::Error::other("the server sent another range than was asked; download it first")
                    })?;
                (offset - first, size)
            }
            (_, Some(size)) if size <= UNRANGED_BYTES.max(buffer.len() as u64) => (offset, size),
            (_, Some(_)) => return Err(no_ranges()),
            (_, None) => {
                let bytes = Self::whole(response, UNRANGED_BYTES, no_ranges).await?;
                let size = bytes.len() as u64;
                buffer[..reach(size)].copy_from_slice(&bytes[offset.min(size) as usize..][..reach(size)]);
                return Ok(version(size));
            }
        };
        request::read_body(response.bytes_stream().map_err(failed), skip, &mut buffer[..reach(size)]).await?;
        Ok(version(size))
    }
}

/// The first byte, the last byte and the size in `bytes 0-9/100`.
fn content_range(header: &str) -> Option<(u64, u64, u64)> {
    let (range, size) = header.trim().strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    Some((first.parse().ok()?, last.parse().ok()?, size.parse().ok()?))
}

impl Object for Page {
    fn fetch(&self, offset: u64, buffer: &mut [u8]) -> io::Result<Version> {
        self.server.retrier.run(async || self.try_fetch(offset, buffer).await)
    }
}

/// A store on a web server, which can only be read key by key.
pub(super) struct Site {
    pub remotes: Arc<Remotes>,
    pub root: String,
}

fn read_only<T>() -> io::Result<T> {
    Err(io::Error::new(ErrorKind::Unsupported, "a web server can only be read; write to a folder or a bucket"))
}

fn unlisted<T>() -> io::Result<T> {
    Err(io::Error::new(
        ErrorKind::Unsupported,
        "a web server cannot be listed or written; name each input's URL, and write to a folder or a bucket",
    ))
}

impl Backend for Site {
    fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        let page = self.remotes.page(&join(&self.root, key))?;
        let too_long = || io::Error::other(format!("it is over {}", ByteSize(DOCUMENT_BYTES)));
        present(page.server.retrier.run(async || Page::whole(page.send(None).await?, DOCUMENT_BYTES, too_long).await))
    }

    fn list(&self, _prefix: &str) -> io::Result<Vec<Entry>> {
        unlisted()
    }

    fn children(&self, _prefix: &str) -> io::Result<Vec<String>> {
        unlisted()
    }

    fn put(&self, _key: &str, _bytes: &[u8], _atomic: bool) -> io::Result<()> {
        read_only()
    }

    fn writer(&self, _key: &str, _atomic: bool) -> io::Result<Box<dyn ObjectWriter>> {
        read_only()
    }

    fn delete(&self, _key: &str) -> io::Result<()> {
        read_only()
    }

    fn delete_prefix(&self, _prefix: &str) -> io::Result<()> {
        read_only()
    }

    fn lock(&self, _key: &str, _wait: bool) -> io::Result<Option<Box<dyn Lock>>> {
        read_only()
    }
}
