//! Parts that the calculator and the inspector share.

mod controls;
mod files;
pub mod words;

pub use controls::{Choice, CopyButton, Options, Select, TextField};
pub use files::{DropTarget, FileButton, OnFiles, Working};
use yew::prelude::*;

pub use crate::protocol::Tone;

/// A line drawing beside a text that says the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Icon {
    Arrow,
    Check,
    Close,
    Copy,
    Download,
    Error,
    File,
    Folder,
    Info,
    Link,
    Lock,
    Plus,
    Theme,
    Warning,
}

impl Icon {
    pub fn html(self) -> Html {
        let path = match self {
            Self::Arrow => "M4 12h16m-6-6 6 6-6 6",
            Self::Check => "m4 13 5 5L20 7",
            Self::Close => "M6 6l12 12M18 6 6 18",
            Self::Copy => "M9 9h12v12H9zM5 15H3V3h12v2",
            Self::Download => "M12 3v12m-5-5 5 5 5-5M4 20h16",
            Self::Error => "M8 2h8l6 6v8l-6 6H8l-6-6V8zm4 5v6m0 4v0",
            Self::File => "M5 2h9l5 5v15H5zm9 0v5h5",
            Self::Folder => "M2 5h7l2 3h11v12H2z",
            Self::Info => "M12 2a10 10 0 1 0 .01 0M12 11v6m0-10v0",
            Self::Link => "M10 7H7a5 5 0 0 0 0 10h3m4-10h3a5 5 0 0 1 0 10h-3m-6-5h8",
            Self::Lock => "M5 11h14v10H5zm3 0V7a4 4 0 0 1 8 0v4",
            Self::Plus => "M12 5v14M5 12h14",
            Self::Theme => "M21 14A9 9 0 1 1 10 3a7 7 0 0 0 11 11z",
            Self::Warning => "M12 3 2 21h20zm0 7v4m0 3.5v0",
        };
        html! { <svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d={path} /></svg> }
    }
}

/// A message from `core`, which marks names with backticks. They are set as code, and all of it stays text.
pub fn message(text: &str) -> Html {
    let mut text = text.to_owned();
    // A message may start with a file's name, which must stay as it is.
    if text.split_once(' ').is_some_and(|(word, _)| !word.is_empty() && word.bytes().all(|it| it.is_ascii_lowercase()))
    {
        text[..1].make_ascii_uppercase();
    }
    let part = |(at, part): (usize, &str)| {
        if at % 2 == 1 {
            html! { <code>{part}</code> }
        } else {
            part.into()
        }
    };
    text.split('`').enumerate().map(part).collect()
}

/// A message in a box.
pub fn notice(tone: Tone, text: &str) -> Html {
    let (class, icon, said) = match tone {
        Tone::Good => ("good", Icon::Check, ""),
        Tone::Note => ("note", Icon::Info, "Note: "),
        Tone::Warning => ("warning", Icon::Warning, "Warning: "),
        Tone::Error => ("error", Icon::Error, "Error: "),
    };
    html! {
        <div class={classes!("notice", class)} role={(tone == Tone::Error).then_some("alert")}>
            {icon.html()}
            <div><span class="unseen">{said}</span>{message(text)}</div>
        </div>
    }
}

/// A titled box, with `tools` beside the title.
pub fn card(title: &str, tools: Html, body: Html) -> Html {
    html! {
        <section class="card" aria-label={title.to_owned()}>
            <header><h2>{title}</h2>{tools}</header>
            {body}
        </section>
    }
}

/// A row of figures, each a name, a value and an aside.
pub fn facts(facts: Vec<(&'static str, String, String)>) -> Html {
    let fact = |(name, value, aside): (&'static str, String, String)| {
        html! { <div><dt>{name}</dt><dd>{value}if !aside.is_empty() { {" "}<small>{aside}</small> }</dd></div> }
    };
    html! { <dl class="facts">{for facts.into_iter().map(fact)}</dl> }
}

/// A button with an icon and a label.
pub fn button(class: &'static str, icon: Icon, label: &str, onclick: Callback<MouseEvent>) -> Html {
    html! { <button type="button" class={classes!("button", class)} {onclick}>{icon.html()}{label}</button> }
}

/// An entry of a legend, with a swatch styled by `class` and `style`.
pub fn legend_entry(class: &'static str, style: Option<String>, label: &str) -> Html {
    html! { <li><span class={classes!("swatch", class)} {style}></span>{label}</li> }
}
