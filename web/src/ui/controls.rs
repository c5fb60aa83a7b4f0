//! Labelled inputs.

use web_sys::{HtmlInputElement, HtmlSelectElement, HtmlTextAreaElement};
use yew::prelude::*;

use super::{Icon, button, message};
use crate::browser;

#[derive(PartialEq, Properties)]
pub struct TextFieldProps {
    /// Unique in the page.
    pub id: AttrValue,
    pub label: AttrValue,
    pub value: AttrValue,
    /// Called at every keystroke.
    pub on_change: Callback<String>,
    #[prop_or_default]
    pub placeholder: AttrValue,
    /// Shown under the field while there is no fault.
    #[prop_or_default]
    pub hint: AttrValue,
    /// What is wrong with the value.
    #[prop_or_default]
    pub fault: Option<String>,
    /// More than one makes it a text area.
    #[prop_or(1)]
    pub lines: u8,
    /// Whether it is one line that wraps, so that all of a long value shows.
    #[prop_or_default]
    pub wraps: bool,
    /// Whether the label is for screen readers only.
    #[prop_or_default]
    pub bare: bool,
}

/// A field for text, with its fault beneath it.
#[component]
pub fn TextField(props: &TextFieldProps) -> Html {
    let TextFieldProps { id, label, value, on_change, placeholder, hint, fault, lines, wraps, bare } = props;
    let oninput = on_change.reform(|event: InputEvent| match event.target_dyn_into::<HtmlTextAreaElement>() {
        Some(area) => area.value(),
        None => event.target_unchecked_into::<HtmlInputElement>().value(),
    });
    let (invalid, note) = (fault.is_some().then_some("true"), format!("{id}-note"));
    let described = (fault.is_some() || !hint.is_empty()).then(|| note.clone());
    html! {
        <div class="field">
            <label for={id} class={bare.then_some("unseen")}>{label}</label>
            if *lines > 1 || *wraps {
                <textarea {id} {value} {oninput} {placeholder} rows={lines.max(&2).to_string()} spellcheck="false"
                    class={wraps.then_some("wraps")} autocapitalize="off"
                    aria-invalid={invalid} aria-describedby={described} />
            } else {
                <input type="text" {id} {value} {oninput} {placeholder} spellcheck="false" autocomplete="off"
                    autocapitalize="off" aria-invalid={invalid} aria-describedby={described} />
            }
            if let Some(fault) = fault {
                <p id={note} class="fault" role="alert">{message(fault)}</p>
            } else if !hint.is_empty() {
                <p id={note} class="hint">{message(hint)}</p>
            }
        </div>
    }
}

/// Values, each with its label. In a [`Choice`], a second line of a label is set smaller.
pub type Options = Vec<(AttrValue, AttrValue)>;

#[derive(PartialEq, Properties)]
pub struct PickProps {
    /// Unique in the page.
    pub id: AttrValue,
    pub label: AttrValue,
    pub options: Options,
    /// The value that is chosen, which may be none of them.
    pub value: AttrValue,
    pub on_change: Callback<String>,
    /// What is wrong with the value.
    #[prop_or_default]
    pub fault: Option<String>,
    #[prop_or_default]
    pub class: Classes,
    /// Whether the label is for screen readers only.
    #[prop_or_default]
    pub bare: bool,
}

/// A few options side by side, as radio buttons.
#[component]
pub fn Choice(props: &PickProps) -> Html {
    let option = |(value, label): &(AttrValue, AttrValue)| {
        let (label, detail) = label.split_once('\n').unwrap_or((label, ""));
        let chosen = value.to_string();
        let onchange = props.on_change.reform(move |_| chosen.clone());
        html! {
            <label>
                <input type="radio" name={&props.id} {value} checked={*value == props.value} {onchange} />
                {label}
                if !detail.is_empty() { <small>{detail}</small> }
            </label>
        }
    };
    html! {
        <fieldset id={&props.id} class={classes!("choice", props.class.clone())}>
            <legend class={props.bare.then_some("unseen")}>{&props.label}</legend>
            <div>{for props.options.iter().map(option)}</div>
            if let Some(fault) = &props.fault { <p class="fault" role="alert">{message(fault)}</p> }
        </fieldset>
    }
}

/// Many options in a menu. A value that is none of them is listed too.
#[component]
pub fn Select(props: &PickProps) -> Html {
    let node = use_node_ref();
    // Once a menu has been used, its options' `selected` attributes no longer decide what it shows.
    use_effect({
        let (node, value) = (node.clone(), props.value.clone());
        move || node.cast::<HtmlSelectElement>().into_iter().for_each(|select| select.set_value(&value))
    });
    let onchange = props.on_change.reform(|event: Event| event.target_unchecked_into::<HtmlSelectElement>().value());
    let other = (props.value.clone(), props.value.clone());
    let other = props.options.iter().all(|option| option.0 != props.value).then_some(&other);
    html! {
        <div class={classes!("field", props.class.clone())}>
            <label for={&props.id} class={props.bare.then_some("unseen")}>{&props.label}</label>
            <select id={&props.id} ref={node} {onchange} aria-invalid={props.fault.is_some().then_some("true")}>
                {for props.options.iter().chain(other).map(|(value, label)| html! { <option {value}>{label}</option> })}
            </select>
            if let Some(fault) = &props.fault { <p class="fault" role="alert">{message(fault)}</p> }
        </div>
    }
}

#[derive(PartialEq, Properties)]
pub struct CopyProps {
    /// What goes on the clipboard.
    pub text: AttrValue,
    pub label: AttrValue,
    #[prop_or(Icon::Copy)]
    pub icon: Icon,
}

/// Copies a text, and says that it did until the text changes.
#[component]
pub fn CopyButton(props: &CopyProps) -> Html {
    let outcome = use_state(|| None::<(AttrValue, bool)>);
    let onclick = Callback::from({
        let (text, outcome) = (props.text.clone(), outcome.clone());
        move |_| {
            let (text, outcome) = (text.clone(), outcome.clone());
            yew::platform::spawn_local(async move {
                let copied = browser::copy(&text).await;
                outcome.set(Some((text, copied)));
            });
        }
    });
    let (icon, label) = match outcome.as_ref().filter(|(text, _)| *text == props.text) {
        Some((_, true)) => (Icon::Check, "Copied"),
        Some((_, false)) => (Icon::Warning, "No clipboard: copy by hand"),
        None => (props.icon, props.label.as_str()),
    };
    html! { <span aria-live="polite">{button("", icon, label, onclick)}</span> }
}
