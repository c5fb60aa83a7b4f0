//! Taking files from the user, and showing the progress of reading them.

use gloo_events::{EventListener, EventListenerOptions};
use wasm_bindgen::JsCast;
use web_sys::HtmlInputElement;
use yew::prelude::*;

use super::Icon;
use crate::browser::{self, Given};
use crate::protocol::Progress;

/// Files, or why they could not be listed.
pub type OnFiles = Callback<Result<Vec<Given>, String>>;

#[derive(PartialEq, Properties)]
pub struct DropTargetProps {
    /// Whether it is the one that takes drops now.
    pub active: bool,
    pub on_files: OnFiles,
}

/// Takes files that are dropped anywhere in the window, so that a near miss does not leave the page.
#[component]
pub fn DropTarget(props: &DropTargetProps) -> Html {
    let dragging = use_state_eq(|| false);
    let set_dragging = dragging.setter();
    use_effect_with((props.active, props.on_files.clone()), move |(active, on_files)| {
        let listen = |kind: &'static str| {
            let (on_files, set_dragging) = (on_files.clone(), set_dragging.clone());
            let options = EventListenerOptions::enable_prevent_default();
            EventListener::new_with_options(&browser::window(), kind, options, move |event| {
                let transfer = event.unchecked_ref::<DragEvent>().data_transfer();
                let Some(transfer) = transfer.filter(|it| it.types().includes(&"Files".into(), 0)) else { return };
                event.prevent_default();
                set_dragging.set(kind == "dragover");
                if kind == "drop" {
                    let (files, on_files) = (browser::dropped(&transfer), on_files.clone());
                    yew::platform::spawn_local(async move { on_files.emit(files.await) });
                }
            })
        };
        let listeners = active.then(|| ["dragover", "dragleave", "drop"].map(listen));
        move || drop(listeners)
    });
    html! { if *dragging { <div class="dragging"></div> } }
}

#[derive(PartialEq, Properties)]
pub struct FileButtonProps {
    pub label: AttrValue,
    pub on_files: OnFiles,
    /// Whether it picks a folder.
    #[prop_or_default]
    pub folder: bool,
    #[prop_or_default]
    pub class: Classes,
}

/// Opens the system's file picker.
#[component]
pub fn FileButton(props: &FileButtonProps) -> Html {
    let onchange = props.on_files.filter_reform(|event: Event| {
        let input: HtmlInputElement = event.target_unchecked_into();
        let files = browser::picked(&input.files()?);
        // So that picking the same files again is a change too.
        input.set_value("");
        (!files.is_empty()).then_some(Ok(files))
    });
    html! {
        <label class={classes!("button", props.class.clone())}>
            {if props.folder { Icon::Folder } else { Icon::File }.html()}
            {&props.label}
            <input type="file" multiple=true webkitdirectory={props.folder} title=""
                onchange={move |event| { onchange.emit(event); }} />
        </label>
    }
}

#[derive(PartialEq, Properties)]
pub struct WorkingProps {
    pub progress: Progress,
    pub on_cancel: Callback<MouseEvent>,
}

/// A progress bar, with a way out.
#[component]
pub fn Working(WorkingProps { progress, on_cancel }: &WorkingProps) -> Html {
    html! {
        <div class="working">
            <span class="hint">{&progress.doing}</span>
            <progress aria-label="Progress" value={progress.share.map(|share| share.to_string())} />
            <button type="button" class="button" onclick={on_cancel}>{"Cancel"}</button>
        </div>
    }
}
