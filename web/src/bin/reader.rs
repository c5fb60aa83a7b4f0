//! The worker that reads files and manifests.

use js_sys::Array;
use wasm_bindgen::prelude::*;

/// Answers one request.
#[wasm_bindgen]
pub fn answer(id: u32, request: &str, blobs: &Array, paths: &Array) {
    zarrplan_web::worker::read(id, request, blobs, paths);
}

fn main() {}
