//! The module that draws the page.

fn main() {
    zarrplan_web::start();
}
