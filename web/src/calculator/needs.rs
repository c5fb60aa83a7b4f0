//! What the conversion will need. A worker makes the schedule, which can take longer than a frame.

use std::rc::Rc;

use yew::prelude::*;
use zarrplan_core::explore::{Needs, Outcome, USUAL_MACHINE};

use super::form::Form;
use crate::client::{Worker, use_answer};
use crate::protocol::Request;
use crate::ui::{self, Tone, words};

#[derive(PartialEq, Properties)]
pub struct NeedsProps {
    pub outcome: Rc<Outcome>,
    /// The worker that holds the files, if the plan is for files.
    pub reader: Option<Worker>,
    pub scheduler: Option<Worker>,
    pub form: Form,
}

#[component]
pub fn NeedsCard(NeedsProps { outcome, reader, scheduler, form }: &NeedsProps) -> Html {
    let request = if reader.is_some() {
        Request::CubeNeeds(outcome.layouts.clone(), outcome.machine)
    } else {
        Request::ArrayNeeds(outcome.array.clone(), outcome.shown().planned.layout.clone(), outcome.machine)
    };
    let answer = use_answer::<Needs>(reader.as_ref().or(scheduler.as_ref()).map(|worker| (worker, request.clone())));
    let is_busy = answer.as_ref().is_none_or(|answer| answer.0 != request);
    let figures = match answer.as_ref().map(|answer| &answer.1) {
        None => ui::facts(vec![("Passes", "…".to_owned(), String::new())]),
        Some(Err(fault)) => ui::notice(Tone::Warning, fault),
        Some(Ok(needs)) => {
            let spill = if needs.spill_bytes == 0 {
                "None".to_owned()
            } else {
                format!("≤ {}", words::bytes(needs.spill_bytes))
            };
            let facts = [
                ("Passes", needs.passes.to_string()),
                ("Memory", words::bytes(needs.memory)),
                ("Scratch disk", spill),
                ("Threads", needs.threads.to_string()),
            ];
            ui::facts(facts.map(|(name, value)| (name, value, String::new())).into())
        }
    };
    let scope = match (reader, &outcome.array.source) {
        (Some(_), _) => "For all variables",
        (None, Some(_)) => "For this variable",
        (None, None) => "For this variable, stored as maps",
    };
    let body = html! {
        <>
            <div class="needs" aria-busy={is_busy.to_string()}>{figures}</div>
            <div class="fields">
                {form.text("memory", "Memory allowed", &words::bytes(USUAL_MACHINE.memory), "")}
                {form.text("threads", "Threads allowed", &USUAL_MACHINE.threads.to_string(), "")}
            </div>
        </>
    };
    ui::card("What converting needs", html! { <small>{scope}</small> }, body)
}
