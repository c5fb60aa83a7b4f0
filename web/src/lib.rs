//! The web page: a chunk calculator and a manifest inspector, over `zarrplan-core`.
//!
//! It is two WebAssembly modules. The *page* draws and plans; run again in a worker it is the *scheduler*, which works
//! out the frontier and what a conversion needs. The *reader* is a worker that holds files and manifests, and is loaded
//! only when there are some.

mod browser;
mod calculator;
mod client;
mod inspector;
mod protocol;
mod ui;
pub mod worker;

use gloo_events::EventListener;
use yew::prelude::*;
use zarrplan_core::explore::{Query, Tool, description};

use crate::ui::Icon;

const THEME_KEY: &str = "zarrplan-theme";

/// Draws the page in place of its loading notice.
pub fn start() {
    let saved =
        browser::window().local_storage().ok().flatten().and_then(|storage| storage.get_item(THEME_KEY).ok()?);
    saved.as_deref().into_iter().for_each(show_theme);
    if let Some(root) = browser::document().get_element_by_id("app") {
        yew::Renderer::<App>::with_root(root).render();
    }
}

#[derive(PartialEq, Properties)]
pub(crate) struct ToolProps {
    /// The tool's state.
    query: Query,
    on_query: Callback<Query>,
    /// Whether it is the one in view. The other stays alive, and so keeps its files.
    active: bool,
}

/// The tool in view, and the state of each tool that has been in view.
#[derive(Clone, PartialEq)]
struct Place {
    tool: Tool,
    queries: [Option<Query>; 2],
}

enum Change {
    /// The address changed.
    Navigated,
    /// A tool changed its own state.
    Edited(Tool, Query),
}

impl Place {
    fn from_address(mut queries: [Option<Query>; 2]) -> Self {
        let (tool, query) = Tool::from_hash(&browser::hash());
        queries[tool as usize] = Some(if tool == Tool::Calculator { description::or_example(query) } else { query });
        Self { tool, queries }
    }
}

impl Reducible for Place {
    type Action = Change;

    fn reduce(self: std::rc::Rc<Self>, change: Change) -> std::rc::Rc<Self> {
        let mut queries = self.queries.clone();
        let Change::Edited(tool, query) = change else { return Self::from_address(queries).into() };
        if tool == self.tool {
            browser::replace_hash(&tool.link(&query));
        }
        queries[tool as usize] = Some(query);
        Self { tool: self.tool, queries }.into()
    }
}

#[component]
fn App() -> Html {
    let place = use_reducer_eq(|| Place::from_address(Default::default()));
    use_effect_with((), {
        let place = place.dispatcher();
        move |()| {
            let listener =
                EventListener::new(&browser::window(), "hashchange", move |_| place.dispatch(Change::Navigated));
            move || drop(listener)
        }
    });
    use_effect_with(place.tool, |tool| {
        let name = if *tool == Tool::Calculator { "Zarr chunk calculator" } else { "Kerchunk manifest inspector" };
        browser::document().set_title(&format!("{name} · zarrplan"));
    });
    let on_query = use_memo((), |()| {
        [Tool::Calculator, Tool::Inspector].map(|tool| {
            let place = place.dispatcher();
            Callback::from(move |query| place.dispatch(Change::Edited(tool, query)))
        })
    });
    let props = |tool: Tool| {
        let query = place.queries[tool as usize].clone()?;
        Some(ToolProps { query, on_query: on_query[tool as usize].clone(), active: tool == place.tool })
    };
    let tab = |tool: Tool, label: &str| {
        let href = tool.link(&place.queries[tool as usize].clone().unwrap_or_default());
        html! { <a {href} aria-current={(tool == place.tool).then_some("page")}>{label}</a> }
    };
    html! {
        <>
            <header class="top">
                <div>
                    <span class="brand"><img src="icon.svg" alt="" width="24" height="24" />{"zarrplan"}</span>
                    <nav aria-label="Tools">{tab(Tool::Calculator, "Calculator")}{tab(Tool::Inspector, "Inspector")}</nav>
                    <small class="promise">{Icon::Lock.html()}{"Runs in your browser. Nothing is uploaded."}</small>
                    <button type="button" class="button quiet" aria-label="Switch between light and dark"
                        title="Switch between light and dark" onclick={|_| switch_theme()}>
                        {Icon::Theme.html()}
                    </button>
                </div>
            </header>
            <main>
                <div hidden={place.tool != Tool::Calculator}>
                    {props(Tool::Calculator).map(|props| html! { <calculator::Calculator ..props /> })}
                </div>
                <div hidden={place.tool != Tool::Inspector}>
                    {props(Tool::Inspector).map(|props| html! { <inspector::Inspector ..props /> })}
                </div>
            </main>
        </>
    }
}

fn show_theme(theme: &str) {
    browser::document().document_element().and_then(|root| root.set_attribute("data-theme", theme).ok());
}

fn switch_theme() {
    let shown = browser::document().document_element().and_then(|root| root.get_attribute("data-theme"));
    let system_is_dark =
        browser::window().match_media("(prefers-color-scheme: dark)").ok().flatten().is_some_and(|it| it.matches());
    let theme = if shown.map_or(system_is_dark, |shown| shown == "dark") { "light" } else { "dark" };
    show_theme(theme);
    // Where storage is forbidden, the choice lasts until the page is closed.
    browser::window().local_storage().ok().flatten().and_then(|storage| storage.set_item(THEME_KEY, theme).ok());
}
