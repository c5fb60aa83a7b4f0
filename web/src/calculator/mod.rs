//! `#/plan`: chunks for an array, and what they cost.

mod array_picture;
mod dataset;
mod export;
mod form;
mod frontier;
mod layout;
mod needs;
mod reads;
mod settings;

use std::rc::Rc;

use yew::prelude::*;
use zarrplan_core::explore::{Outcome, VIEW_KEYS};

use self::dataset::use_source;
use self::form::Form;
use crate::ToolProps;
use crate::client::Worker;
use crate::ui::{self, DropTarget, Tone, words};

#[component]
pub(crate) fn Calculator(ToolProps { query, on_query, active }: &ToolProps) -> Html {
    let source = use_source(query, on_query);
    let scheduler = use_memo((), |()| Worker::scheduler().ok());
    let known = source.arrays_behind(query);
    let planned = use_memo((query.only(|key| !VIEW_KEYS.contains(&key)), known.clone()), |(query, known)| {
        Outcome::new(query, known.as_ref().map(|known| &known.arrays[..])).map(Rc::new)
    });
    // While something is half typed, the last plan stays in view, faded.
    let last = use_mut_ref(|| None);
    if let Ok(outcome) = &*planned {
        last.replace(Some(outcome.clone()));
    }
    let faults = planned.as_ref().as_ref().err().cloned().unwrap_or_default();
    let form = Form { query: query.clone(), on_query: on_query.clone(), faults };
    let files = source.files.as_ref().filter(|_| known.as_ref().is_some_and(|known| known.is_cube));

    let results = last.borrow().clone().map(|outcome: Rc<Outcome>| {
        let (stale, chunks) = (planned.is_err(), words::shape(&outcome.shown().planned.layout.chunks));
        let lit = reads::lit(&outcome, query);
        html! {
            <div class={classes!("stack", stale.then_some("stale"))}>
                {layout::card(&outcome, &form, known.is_some())}
                <div class="pair">
                    <array_picture::ArrayPicture outcome={&outcome} {lit} on_lit={form.setter("lit")} />
                    <frontier::FrontierPlot outcome={&outcome} scheduler={(*scheduler).clone()}
                        on_pick={form.change(frontier::picked)} />
                </div>
                <reads::ReadTable outcome={&outcome} />
                <div class="pair">
                    <reads::AdviceList outcome={&outcome} />
                    <needs::NeedsCard outcome={&outcome} scheduler={(*scheduler).clone()}
                        reader={files.map(|it| it.reader.clone())} form={form.clone()} />
                </div>
                if !stale {
                    <export::Export outcome={&outcome} files={files.map(|it| it.names.clone())} form={form.clone()} />
                    <p class="glance" aria-hidden="true">{"Chunks "}<b>{chunks}</b></p>
                }
            </div>
        }
    });
    html! {
        <div class="workspace calculator">
            <h1 class="unseen">{"Chunk calculator"}</h1>
            <DropTarget {active} on_files={&source.on_files} />
            <div class="stack">
                {dataset::card(&source, &form)}
                {settings::workload(&form, last.borrow().as_deref())}
                {settings::store(&form)}
            </div>
            <div class="results">
                {source.findings()}
                <div class="fault-banner">{form.faults.first().map(|fault| ui::notice(Tone::Error, fault))}</div>
                {results}
            </div>
        </div>
    }
}
