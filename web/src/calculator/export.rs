//! The plan in forms to take away: a command, a recipe file and an xarray encoding.

use std::rc::Rc;

use web_sys::HtmlInputElement;
use yew::prelude::*;
use zarrplan_core::explore::Outcome;
use zarrplan_core::recipe::{Lengths, Recipe, Shards, shell_quote};
use zarrplan_core::zarr::ZarrFormat;

use super::form::{Form, options};
use crate::browser;
use crate::ui::{self, Choice, CopyButton, Icon};

/// More files than this are named by a pattern.
const FEW_FILES: usize = 12;

#[derive(PartialEq, Properties)]
pub struct ExportProps {
    pub outcome: Rc<Outcome>,
    /// The names of the files, if the plan is for files.
    pub files: Option<Rc<Vec<String>>>,
    pub form: Form,
}

/// The recipe with the layout spelled out. Other variables or attributes, which the page has not seen, cannot move it.
fn pinned(outcome: &Outcome) -> Recipe {
    let (shown, mut recipe) = (outcome.shown(), outcome.recipe.clone());
    let lengths = |lengths: &[u64]| Lengths::of(&shown.dims, lengths);
    recipe.chunking = Some(lengths(&shown.planned.layout.chunks));
    if recipe.zarr_format() == ZarrFormat::V3 {
        recipe.shards =
            Some(shown.planned.layout.shards.as_deref().map_or(Shards::None, |it| Shards::Fixed(lengths(it))));
    }
    recipe
}

/// Arguments that name `files`: themselves, their one folder, or the pattern of what their names share.
fn inputs(files: &[String]) -> Vec<String> {
    let (first, folder) = (&files[0], files[0].split_once('/').map(|(folder, _)| format!("{folder}/")));
    if let Some(folder) = folder.filter(|folder| files.iter().all(|file| file.starts_with(folder))) {
        return vec![folder];
    }
    let starts = first.char_indices().map(|(at, _)| &first[..at]);
    let start = starts.take_while(|start| files.iter().all(|file| file.starts_with(start))).last().unwrap_or("");
    let ending = first
        .rfind('.')
        .map(|at| &first[at..])
        .filter(|end| files.iter().all(|file| file[start.len()..].ends_with(end)));
    match ending {
        Some(end) if files.len() > FEW_FILES && !first.contains(['*', '?', '[']) => vec![format!("{start}*{end}")],
        _ => files.to_vec(),
    }
}

#[component]
pub fn Export(ExportProps { outcome, files, form }: &ExportProps) -> Html {
    let query = &form.query;
    let usual_inputs =
        use_memo(files.clone(), |files| files.as_ref().map_or(vec!["*.nc".to_owned()], |files| inputs(files)));
    let exact = query.get("exact").parse().unwrap_or(files.is_none());
    let recipe = if exact { pinned(outcome) } else { outcome.recipe.clone() };
    let typed = |key| Some(query.get(key).trim()).filter(|text| !text.is_empty());
    let (form_name, file_name, text) = match query.get("export") {
        "recipe" => ("recipe", "recipe.yaml", recipe.to_yaml()),
        "encoding" => ("encoding", "encoding.py", outcome.report.xarray_encoding()),
        _ => {
            let inputs = typed("input").map_or(usual_inputs.to_vec(), |input| vec![input.to_owned()]);
            let mut command = recipe.to_command(&inputs, typed("output").unwrap_or("out.zarr"));
            for (flag, value) in ["memory", "threads"].into_iter().filter_map(|flag| Some((flag, typed(flag)?))) {
                command += &format!(" --{flag} {}", shell_quote(value));
            }
            ("", "convert.sh", command + "\n")
        }
    };
    let text = AttrValue::from(text);
    let on_download = Callback::from({
        let text = text.clone();
        move |_| browser::download(file_name, &browser::text_blob(&text))
    });
    let on_exact = form.change(|query, event: Event| {
        query.with("exact", &event.target_unchecked_into::<HtmlInputElement>().checked().to_string())
    });
    let forms = options(&[("", "Command"), ("recipe", "Recipe"), ("encoding", "xarray encoding")]);
    let tools = html! { <Choice id="export" label="Form" bare=true options={forms} value={form_name} on_change={form.setter("export")} /> };
    let usage = match form_name {
        "recipe" => "Run it with `zarrplan convert INPUT STORE --config recipe.yaml`.",
        "encoding" => "Write with `ds.to_zarr(store, encoding=encoding)`.",
        _ => "",
    };
    let body = html! {
        <>
            if form_name.is_empty() {
                <div class="fields">
                    {form.text("input", "Input", &usual_inputs.join(" "), "")}
                    {form.text("output", "Store", "out.zarr", "")}
                </div>
            }
            <pre id="exported" tabindex="0">{text.trim_end()}</pre>
            <div class="row">
                <CopyButton label="Copy" text={AttrValue::from(text.trim_end().to_owned())} />
                {ui::button("", Icon::Download, "Download", on_download)}
                <small>{ui::message(usage)}</small>
                if form_name != "encoding" {
                    <label class="exact" title="Without this, zarrplan plans again from all the variables in the files">
                        <input type="checkbox" checked={exact} onchange={on_exact} />{"Spell out this layout"}
                    </label>
                }
            </div>
        </>
    };
    ui::card("Use this plan", tools, body)
}
