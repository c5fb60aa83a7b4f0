//! The files that a manifest points to, each with its byte layout.

use std::ops::Range;

use yew::prelude::*;
use zarrplan_core::explore::{FileLayout, SLICES};

use super::long_list::{LongList, path_cell};
use super::{Held, category_colour};
use crate::client::use_answer;
use crate::protocol::Request;
use crate::ui::{self, Tone, words};

/// As many variables have a colour of their own as there are colours. They are the largest.
const COLOURED: usize = 7;
const OTHERS: &str = "#8a94a3";

#[derive(PartialEq, Properties)]
pub struct FilesProps {
    pub held: Held,
}

#[component]
pub fn Files(FilesProps { held }: &FilesProps) -> Html {
    let variables = &held.overview.variables;
    let first = use_state_eq(|| 0);
    let answer = use_answer::<Vec<FileLayout>>(Some((&held.reader, Request::Files(*first))));
    let largest = use_memo(held.clone(), |_| {
        let mut order: Vec<usize> = (0..variables.len()).collect();
        order.sort_by_key(|&at| std::cmp::Reverse(variables[at].stored_bytes));
        order.truncate(COLOURED);
        order
    });
    let files = match answer.as_ref().map(|answer| &answer.1) {
        None => return ui::card("Files", html! {}, html! {}),
        Some(Err(fault)) => return ui::notice(Tone::Error, fault),
        Some(Ok(files)) if files.is_empty() => return ui::notice(Tone::Note, "The manifest points to no file."),
        Some(Ok(files)) => files,
    };
    let colour = |variable: usize| largest.iter().position(|&it| it == variable).map_or(OTHERS, category_colour);

    let row = |file: &FileLayout| {
        let run = |(slices, variable): &(Range<usize>, usize)| {
            html! {
                <rect x={slices.start.to_string()} width={slices.len().to_string()} height="1" fill={colour(*variable)}>
                    <title>{&variables[*variable].path}</title>
                </rect>
            }
        };
        let size = file.size.map_or_else(|| format!("≥ {}", words::bytes(file.extent)), words::bytes);
        let label = format!("{} referenced", words::bytes(file.bytes));
        html! {
            <tr>
                {path_cell(&file.location)}
                <td>
                    <svg class="layout" viewBox={format!("0 0 {SLICES} 1")} preserveAspectRatio="none" role="img" aria-label={label}>
                        {for file.runs.iter().map(run)}
                    </svg>
                </td>
                <td class="number">{words::grouped(file.references)}</td>
                <td class="number">{size}</td>
            </tr>
        }
    };
    let in_view = |wanted: &'static str| files.iter().flat_map(|file| &file.runs).any(|run| colour(run.1) == wanted);
    let entry = |colour: &'static str, name: &str| {
        in_view(colour).then(|| ui::legend_entry("", Some(format!("background: {colour}")), name))
    };
    let head = html! {
        <><th>{"File"}</th><th>{"Byte layout"}</th><th class="number">{"References"}</th><th class="number">{"Size"}</th></>
    };
    let legend = html! {
        <ul class="legend">
            {for largest.iter().filter_map(|&at| entry(colour(at), &variables[at].path))}
            {entry(OTHERS, "Other variables")}
            {ui::legend_entry("hole", None, "Not referenced")}
        </ul>
    };
    let table = html! {
        <LongList label="Table of files" class="files" total={held.overview.files} first={*first} {head}
            on_first={let first = first.clone(); move |row| first.set(row)} rows={files.iter().map(row).collect::<Html>()} />
    };
    ui::card("Files", legend, table)
}
