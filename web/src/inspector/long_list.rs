//! A table that scrolls through any number of rows while only a screenful exists.
//!
//! Browsers cap an element's height, so in a very long table a pixel of the scroll bar is several rows. The wheel and
//! the keys therefore move by rows, and only dragging the bar goes by pixels.

use gloo_events::{EventListener, EventListenerOptions};
use wasm_bindgen::JsCast;
use web_sys::Element;
use yew::prelude::*;

use crate::protocol::PAGE_ROWS;
use crate::ui::words;

/// As in the style sheet.
const ROW_PIXELS: u64 = 32;
const MAX_PIXELS: u64 = 4_000_000;

#[derive(PartialEq, Properties)]
pub struct LongListProps {
    pub label: AttrValue,
    pub class: Classes,
    /// Rows in all.
    pub total: u64,
    /// The row at the top.
    pub first: u64,
    pub on_first: Callback<u64>,
    /// The heading's cells.
    pub head: Html,
    /// The rows that are in view.
    pub rows: Html,
}

#[component]
pub fn LongList(LongListProps { label, class, total, first, on_first, head, rows }: &LongListProps) -> Html {
    let (first, last) = (*first, total.saturating_sub(PAGE_ROWS));
    let travel = (last * ROW_PIXELS).min(MAX_PIXELS);
    let pixels_per_row = travel as f64 / last.max(1) as f64;
    let frame = use_node_ref();
    let row_at_bar = {
        let frame = frame.clone();
        // `None` while the bar is where `first` puts it.
        move || {
            let top = f64::from(frame.cast::<Element>()?.scroll_top());
            let moved = (top - first as f64 * pixels_per_row).abs() > 1.5;
            moved.then(|| if top + 1.0 >= travel as f64 { last } else { (top / pixels_per_row).round() as u64 })
        }
    };
    let go = on_first.reform(move |by: i64| first.saturating_add_signed(by).min(last));
    use_effect_with((first, last), {
        let (frame, row_at_bar, go) = (frame.clone(), row_at_bar.clone(), go.clone());
        move |_| {
            let frame = frame.cast::<Element>();
            if let Some(frame) = frame.as_ref().filter(|_| row_at_bar().is_some_and(|row| row != first)) {
                frame.set_scroll_top((first as f64 * pixels_per_row).round() as i32);
            }
            let options = EventListenerOptions::enable_prevent_default();
            let wheel = frame.filter(|_| travel == MAX_PIXELS).map(|frame| {
                EventListener::new_with_options(&frame, "wheel", options, move |event| {
                    let rows = event.unchecked_ref::<WheelEvent>().delta_y() / ROW_PIXELS as f64;
                    event.prevent_default();
                    go.emit(rows.abs().ceil().copysign(rows) as i64);
                })
            });
            move || drop(wheel)
        }
    });
    let onscroll = {
        let on_first = on_first.clone();
        move |_| row_at_bar().into_iter().for_each(|row| on_first.emit(row))
    };
    let onkeydown = move |event: KeyboardEvent| {
        go.emit(match event.key().as_str() {
            "ArrowDown" => 1,
            "ArrowUp" => -1,
            "PageDown" => PAGE_ROWS as i64,
            "PageUp" => -(PAGE_ROWS as i64),
            "End" => i64::MAX,
            "Home" => i64::MIN,
            _ => return,
        });
        event.prevent_default();
    };
    let height = (total.min(&PAGE_ROWS) + 1) * ROW_PIXELS;
    html! {
        <>
            <div class={classes!("long-list", class.clone())} ref={frame} tabindex="0" role="group" aria-label={label}
                style={format!("height: {height}px")} {onscroll} {onkeydown}>
                <div style={format!("height: {}px", height + travel)}>
                    <table><thead><tr>{head.clone()}</tr></thead><tbody>{rows.clone()}</tbody></table>
                </div>
            </div>
            if last > 0 {
                <p class="hint">
                    {format!("{} to {} of {}", words::grouped(first + 1), words::grouped(first + PAGE_ROWS), words::grouped(*total))}
                </p>
            }
        </>
    }
}

/// A cell with a path or URL, cut short at its start, since the end tells files apart.
pub fn path_cell(path: &str) -> Html {
    html! { <td class="path" title={path.to_owned()}><bdi>{path}</bdi></td> }
}
