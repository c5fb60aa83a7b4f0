//! The inspector with nothing open: every way to open something.

use yew::prelude::*;
use zarrplan_core::explore::Query;

use super::SAMPLE;
use crate::browser::{self, Given};
use crate::protocol::Request;
use crate::ui::{self, FileButton, Icon, OnFiles, TextField};

#[derive(PartialEq, Properties)]
pub struct WelcomeProps {
    pub on_files: OnFiles,
    pub open: Callback<(Request, Result<Vec<Given>, String>)>,
    pub query: Query,
    pub on_query: Callback<Query>,
    /// The progress or the fault of opening.
    pub status: Html,
}

#[component]
pub fn Welcome(WelcomeProps { on_files, open, query, on_query, status }: &WelcomeProps) -> Html {
    let pasted = use_state(AttrValue::default);
    let url = query.get("url").to_owned();
    let on_sample = open.reform(|_| (Request::Fetch(SAMPLE.to_owned()), Ok(Vec::new())));
    let on_fetch = open.reform(|event: SubmitEvent| {
        event.prevent_default();
        let url = browser::field_value("url").trim().to_owned();
        let is_web = ["https://", "http://"].iter().any(|scheme| url.to_ascii_lowercase().starts_with(scheme));
        let fault = "a browser can fetch only addresses that start with `https://` or `http://`";
        (Request::Fetch(url), if is_web { Ok(Vec::new()) } else { Err(fault.to_owned()) })
    });
    let on_pasted = open.reform(|_| {
        let blob = browser::text_blob(&browser::field_value("pasted-manifest"));
        (Request::Open, Ok(vec![Given { path: "Pasted text".to_owned(), blob }]))
    });
    let on_url = on_query.reform({
        let query = query.clone();
        move |url: String| query.with("url", &url)
    });
    html! {
        <div class="welcome stack">
            <section class="card">
                <div class="drop">
                    <img src="icon.svg" alt="" width="44" height="44" />
                    <h2>{"Look inside a kerchunk manifest"}</h2>
                    <p class="hint">
                        {"Drop JSON, gzipped JSON or a Parquet folder anywhere on this page. \
                          Drop NetCDF or HDF5 files to make a manifest of them. Nothing is uploaded."}
                    </p>
                    <div class="row">
                        <FileButton label="Choose files" class="primary" {on_files} />
                        <FileButton label="Choose a folder" folder=true {on_files} />
                        {ui::button("", Icon::Arrow, "Open the sample", on_sample)}
                    </div>
                </div>
            </section>
            {status.clone()}
            <div class="pair">
                <form class="card" onsubmit={on_fetch}>
                    <h2>{"From the web"}</h2>
                    <TextField id="url" label="Address of a manifest" value={url} on_change={on_url}
                        placeholder="https://example.org/references.json"
                        hint="Its server must allow requests from other sites (CORS). The files that it points to are not fetched." />
                    <button class="button">{"Fetch"}</button>
                </form>
                <section class="card">
                    <h2>{"From the clipboard"}</h2>
                    <TextField id="pasted-manifest" label="Manifest as JSON" lines=3 value={(*pasted).clone()}
                        placeholder={r#"{"version": 1, "refs": {…}}"#} on_change={move |text: String| pasted.set(text.into())} />
                    <button type="button" class="button" onclick={on_pasted}>{"Inspect"}</button>
                </section>
            </div>
        </div>
    }
}
