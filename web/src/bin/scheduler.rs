//! The worker that works out the frontier and what a conversion will need.

use wasm_bindgen::prelude::*;

/// Answers one request.
#[wasm_bindgen]
pub fn answer(id: u32, request: &str) {
    zarrplan_web::worker::schedule(id, request);
}

fn main() {}
