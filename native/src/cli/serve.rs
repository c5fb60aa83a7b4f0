//! `zarrplan serve`: the web page, from inside the binary. It serves the page's own files and nothing else.

use std::fs;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tiny_http::{Header, Method, Request, Response, Server};

use crate::terminal;

/// Each file's path in the site, and its bytes. Empty if the page was not built before the binary.
const SITE: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/site.rs"));
/// The same port every time keeps bookmarks working.
const USUAL_PORT: u16 = 8642;
const INDEX: &str = "index.html";
/// In every version's index, so that an earlier export is known as ours.
const MARK: &str = r#"<meta name="application-name" content="zarrplan">"#;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  zarrplan serve
  ssh -L 8642:127.0.0.1:8642 cluster zarrplan serve --port 8642
  zarrplan serve --export public/zarrplan")]
pub struct Args {
    /// The port on 127.0.0.1; 0 takes any free one [default: 8642, or a free one if that is taken]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Write the page as a static site, which works under any path of any web server, and exit
    #[arg(long, value_name = "DIR", conflicts_with = "port")]
    export: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(
        file(INDEX).is_some(),
        "this binary was built without the web page. The tarball, the wheel and the packaged crate have it. \
         In a clone of zarrplan, run `make page` and then install from that folder"
    );
    match args.export {
        Some(folder) => export(&folder),
        None => serve(args.port),
    }
}

fn file(path: &str) -> Option<&'static [u8]> {
    SITE.iter().find(|(name, _)| *name == path).map(|(_, bytes)| *bytes)
}

fn export(folder: &Path) -> Result<()> {
    let is_ours = fs::read_to_string(folder.join(INDEX)).is_ok_and(|index| index.contains(MARK));
    for (name, _) in SITE {
        let path = folder.join(name);
        ensure!(
            is_ours || path.symlink_metadata().is_err(),
            "{} exists and is not from an earlier export; name a new folder",
            path.display()
        );
    }
    for (name, bytes) in SITE {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, bytes))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(writeln!(terminal::stdout(), "Wrote {} files to {}", SITE.len(), folder.display())?)
}

fn serve(port: Option<u16>) -> Result<()> {
    let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let listener = match port {
        Some(port) => bind(port).with_context(|| format!("cannot listen on port {port}; `--port 0` takes a free one")),
        None => bind(USUAL_PORT).or_else(|_| bind(0)).context("cannot listen on 127.0.0.1"),
    }?;
    let address = listener.local_addr()?;
    let server = Server::from_listener(listener, None).map_err(|error| anyhow!("cannot serve: {error}"))?;
    writeln!(terminal::stdout(), "http://{address}/")?;
    writeln!(terminal::stderr(), "Open that address in a browser. Ctrl-C stops the server.")?;
    loop {
        let request = server.recv().context("cannot accept a connection")?;
        // A browser that stalls or goes away must not hold up the others.
        std::thread::spawn(move || answer(request));
    }
}

fn answer(request: Request) -> io::Result<()> {
    let path = request.url().split('?').next().unwrap_or_default().trim_start_matches('/');
    let path = if path.is_empty() { INDEX } else { path };
    let (status, kind, body) = match (request.method(), file(path)) {
        (Method::Get | Method::Head, Some(bytes)) => (200, media_type(path), bytes),
        (Method::Get | Method::Head, None) => (404, "text/plain", &b"Not found\n"[..]),
        _ => (405, "text/plain", &b"Only GET and HEAD\n"[..]),
    };
    let headers = [("Content-Type", kind), ("Cache-Control", "no-cache"), ("X-Content-Type-Options", "nosniff")];
    let headers = headers.into_iter().flat_map(|(name, value)| Header::from_bytes(name, value)).collect();
    request
        .respond(Response::new(status.into(), headers, body, Some(body.len()), None).with_chunked_threshold(usize::MAX))
}

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("wasm") => "application/wasm",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    }
}
