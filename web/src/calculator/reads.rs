//! What each read costs, and the advice on the layout.

use std::rc::Rc;

use yew::prelude::*;
use zarrplan_core::explore::{Outcome, Query};
use zarrplan_core::plan::ReadCost;
use zarrplan_core::recipe::StorageKind;
use zarrplan_core::size::duration;

use crate::ui::{self, Tone, words};

/// The position of the read that the picture lights up.
pub fn lit(outcome: &Outcome, query: &Query) -> usize {
    query.get("lit").parse().ok().filter(|at| *at < outcome.shown().planned.reads.len()).unwrap_or(0)
}

/// What to call a read. The user's own go by their number.
pub fn title(at: usize, cost: &ReadCost) -> String {
    match cost.read.name.as_str() {
        "series" => "Time series".to_owned(),
        "map" => "Map".to_owned(),
        "step" => "One step".to_owned(),
        _ => format!("Read {}", at + 1),
    }
}

#[derive(PartialEq, Properties)]
pub struct OutcomeProps {
    pub outcome: Rc<Outcome>,
}

#[component]
pub fn ReadTable(OutcomeProps { outcome }: &OutcomeProps) -> Html {
    let shown = outcome.shown();
    if shown.planned.reads.is_empty() {
        return html! {};
    }
    let row = |(at, cost): (usize, &ReadCost)| {
        let aside = if cost.read.weight == 0.0 { ", not planned for" } else { "" };
        let source = shown.source.as_ref().and_then(|source| source.reads.get(at)).map(|source| {
            let change = match source.seconds / cost.seconds {
                gain if gain >= 1.1 => html! { <b class="faster">{format!("{}× faster", words::rounded(gain))}</b> },
                gain if gain <= 0.9 => html! { <b class="slower">{format!("{}× slower", words::rounded(1.0 / gain))}</b> },
                _ => html! { <b>{"the same"}</b> },
            };
            html! { <td class="number" data-label="Against the source">{change}{" "}<small>{format!("was {}", duration(source.seconds))}</small></td> }
        });
        html! {
            <tr>
                <th scope="row">{title(at, cost)}{" "}<small>{words::shape(&cost.read.shape)}{aside}</small></th>
                <td class="number" data-label="Requests">{words::rounded(cost.requests)}</td>
                <td class="number" data-label="Wanted">{words::bytes(cost.wanted_bytes)}</td>
                <td class="number" data-label="Fetched">{words::bytes(cost.stored_bytes)}</td>
                <td class="number" data-label="Decoded">{words::bytes(cost.bytes)}</td>
                <td class="number" data-label="Waste">{format!("{}×", words::rounded(cost.waste))}</td>
                <td class="number" data-label="Time"><b>{duration(cost.seconds)}</b></td>
                {source}
            </tr>
        }
    };
    let heads = ["Requests", "Wanted", "Fetched", "Decoded", "Waste", "Time"]
        .into_iter()
        .chain(shown.source.as_ref().map(|_| "Against the source"));
    let place = match outcome.report.storage {
        StorageKind::Local => "a local disk",
        StorageKind::Hpc => "a cluster's file system",
        StorageKind::Cloud => "an object store",
    };
    let table = html! {
        <div class="scrolls">
            <table class="reads">
                <thead><tr><th>{"Read"}</th>{for heads.map(|head| html! { <th class="number">{head}</th> })}</tr></thead>
                <tbody>{for shown.planned.reads.iter().enumerate().map(row)}</tbody>
            </table>
        </div>
    };
    let about = html! { <small>{format!("Estimated for xarray on {place}. Waste is bytes decoded for each byte wanted.")}</small> };
    ui::card("What reads cost", about, table)
}

#[component]
pub fn AdviceList(OutcomeProps { outcome }: &OutcomeProps) -> Html {
    let warnings = &outcome.report.warnings;
    let list = if warnings.is_empty() {
        ui::notice(
            Tone::Good,
            "Nothing to warn of: the chunks' size, their edges and the number of objects are all sound.",
        )
    } else {
        warnings.iter().map(|warning| ui::notice(Tone::Warning, warning)).collect()
    };
    ui::card("Advice", html! {}, html! { <div class="notices advice">{list}</div> })
}
