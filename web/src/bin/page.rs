//! The module that draws the page. A second instance of it, in a worker, is the scheduler.

use wasm_bindgen::prelude::*;

/// Answers one request to the scheduler.
#[wasm_bindgen]
pub fn answer(id: u32, request: &str) {
    zarrplan_web::worker::schedule(id, request);
}

fn main() {
    if web_sys::window().is_some() {
        zarrplan_web::start();
    }
}
