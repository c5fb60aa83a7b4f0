//! The table of references.

use yew::prelude::*;
use zarrplan_core::explore::{Place, Reference};

use super::Held;
use super::long_list::{LongList, path_cell};
use crate::client::use_answer;
use crate::protocol::{Request, Rows};
use crate::ui::{self, TextField, Tone, words};

#[derive(PartialEq, Properties)]
pub struct ReferencesProps {
    pub held: Held,
    /// Text that a row's key or file must hold.
    pub search: AttrValue,
    pub on_search: Callback<String>,
    /// Called with the variable and the key of a row that was clicked.
    pub on_pick: Callback<(String, String)>,
}

#[component]
pub fn References(ReferencesProps { held, search, on_search, on_pick }: &ReferencesProps) -> Html {
    // A place in the table holds for one search only.
    let place = use_state_eq(|| (search.clone(), 0));
    let first = if place.0 == *search { place.1 } else { 0 };
    let request = Request::Rows { search: search.trim().to_owned(), first };
    let answer = use_answer::<Rows>(Some((&held.reader, request)));
    let on_first = {
        let search = search.clone();
        move |first| place.set((search.clone(), first))
    };
    let row = |reference: &Reference| {
        let (file, offset, len) = match &reference.place {
            Place::Range(file, offset, len) => (file.as_str(), words::grouped(*offset), words::grouped(*len)),
            Place::File(file) => (file.as_str(), String::new(), "whole file".to_owned()),
            Place::Inline(len) => ("inlined", String::new(), words::grouped(*len)),
            Place::Absent => ("missing", String::new(), String::new()),
        };
        let picked = (reference.variable.clone(), reference.key.clone());
        html! {
            <tr>
                <td title={reference.key.clone()}>
                    <button type="button" class="link" onclick={on_pick.reform(move |_| picked.clone())}>{&reference.key}</button>
                </td>
                {path_cell(file)}
                <td class="number">{offset}</td>
                <td class="number">{len}</td>
            </tr>
        }
    };
    let head = html! { <><th>{"Key"}</th><th>{"File"}</th><th class="number">{"Offset"}</th><th class="number">{"Length"}</th></> };
    let table = answer.map(|answer| match &answer.1 {
        Ok(Rows { total: 0, .. }) => ui::notice(Tone::Note, "No reference matches."),
        Ok(Rows { total, rows }) => html! {
            <LongList label="Table of references" class="references" {total} {first} {on_first} {head} rows={rows.iter().map(row).collect::<Html>()} />
        },
        Err(fault) => ui::notice(Tone::Error, fault),
    });
    let search = html! {
        <TextField id="search" label="Search keys and files" bare=true placeholder="Search keys and files" value={search} on_change={on_search} />
    };
    ui::card("References", search, table.unwrap_or_default())
}
