//! Where the array comes from: a preset, typed dimensions, a pasted header or dropped files.

use std::rc::Rc;

use yew::prelude::*;
use zarrplan_core::dataset::DataType;
use zarrplan_core::explore::Query;
use zarrplan_core::explore::description::{self, PRESETS, describe};
use zarrplan_core::pasted;
use zarrplan_core::plan::Array;
use zarrplan_core::recipe::{FLAGS, FlagGroup, Recipe};

use super::form::Form;
use crate::client::{Opening, Worker, use_answer, use_opening};
use crate::protocol::{Finding, Joined, Request};
use crate::ui::{self, FileButton, Icon, OnFiles, Select, TextField, Tone, Working, words};

/// More findings than this are behind a fold.
const FEW_FINDINGS: usize = 4;

/// Scanned files, and the worker that holds them.
#[derive(Clone)]
pub struct Files {
    pub reader: Worker,
    pub names: Rc<Vec<String>>,
}

/// What was dropped or pasted, if anything.
pub struct Source {
    pub files: Option<Files>,
    pub on_files: OnFiles,
    joined: Option<Rc<Joined>>,
    opening: Opening,
    header: AttrValue,
    header_fault: Option<String>,
    on_header: Callback<String>,
    forget: Callback<()>,
}

#[hook]
pub fn use_source(query: &Query, on_query: &Callback<Query>) -> Source {
    let (files, header) = (use_state(|| None::<Files>), use_state(AttrValue::default));
    let opening = use_opening(Callback::from({
        let (files, header) = (files.clone(), header.clone());
        move |(reader, names)| {
            header.set(AttrValue::default());
            files.set(Some(Files { reader, names: Rc::new(names) }));
        }
    }));
    let on_files = use_callback(opening.open.clone(), |files, open| open.emit((Request::Scan, files)));

    // `expect` decides whether packed variables are unpacked.
    let joins =
        |key: &str| key == "expect" || FLAGS.iter().any(|it| it.name == key && it.group == FlagGroup::Selection);
    let flags = query.iter().filter(|(key, value)| joins(key) && Recipe::default().set(key, value).is_ok());
    let request = Request::Join(flags.map(|(key, value)| (key.to_owned(), value.to_owned())).collect());
    let answer = use_answer::<Rc<Joined>>(files.as_ref().map(|files| (&files.reader, request)));
    let parsed = use_memo((*header).clone(), |text| {
        (!text.trim().is_empty()).then(|| {
            let dataset = pasted::parse(text).map_err(|fault| fault.to_string())?;
            let findings = dataset.notes.iter().map(|note| Finding::new(Tone::Note, note)).collect();
            Ok::<_, String>(Rc::new(Joined { arrays: Array::of_dataset(&dataset), findings, ..Joined::default() }))
        })
    });
    let failed =
        |message: &String| Rc::new(Joined { findings: vec![Finding::new(Tone::Error, message)], ..Joined::default() });
    let joined =
        answer.map(|answer| answer.1.as_ref().map_or_else(failed, Rc::clone)).or_else(|| (*parsed).clone()?.ok());

    use_effect_with(joined.clone(), {
        let (query, on_query) = (query.clone(), on_query.clone());
        move |joined| {
            if let Some(array) = joined.as_ref().and_then(|joined| preferred(&joined.arrays, query.get("variable"))) {
                on_query.emit(switched(&query, joined.as_ref().map_or(&[][..], |it| &it.arrays), array));
            }
        }
    });
    let forget = Callback::from({
        let (files, header, cancel) = (files.clone(), header.clone(), opening.cancel.clone());
        move |()| {
            cancel.emit(());
            files.set(None);
            header.set(AttrValue::default());
        }
    });
    let on_header = Callback::from({
        let (files, header) = (files.clone(), header.clone());
        move |text: String| {
            files.set(None);
            header.set(text.into());
        }
    });
    let header_fault = (*parsed).clone().and_then(Result::err);
    Source {
        files: (*files).clone(),
        on_files,
        joined,
        opening,
        header: (*header).clone(),
        header_fault,
        on_header,
        forget,
    }
}

/// The array called `name`, or else the largest that is not a coordinate.
fn preferred<'a>(arrays: &'a [Array], name: &str) -> Option<&'a Array> {
    let shaped = || arrays.iter().filter(|array| !array.axes.is_empty());
    let largest = || shaped().rev().max_by_key(|array| (!array.is_coordinate, array.bytes_in(&array.shape())));
    shaped().find(|array| array.name == name).or_else(largest)
}

/// `query`, about `array`. Settings that name dimensions are kept only if it was about one of `arrays` before.
fn switched(query: &Query, arrays: &[Array], array: &Array) -> Query {
    let was_about = |other: &Array| describe(other).get("dims") == query.get("dims");
    let kept = if arrays.iter().any(was_about) { query.clone() } else { description::without_dimensions(query) };
    description::replaced(&kept, &describe(array))
}

impl Source {
    /// The dropped or pasted arrays, unless the user has since changed the description by hand.
    pub fn arrays_behind(&self, query: &Query) -> Option<Rc<Joined>> {
        let is_shown =
            |array: &Array| array.name == query.get("variable") && description::matches(query, &describe(array));
        self.joined.clone().filter(|joined| joined.arrays.iter().any(is_shown))
    }

    /// What the files make, and how they disagree.
    pub fn findings(&self) -> Html {
        let Some(joined) = self.joined.as_ref().filter(|it| self.files.is_some() || !it.findings.is_empty()) else {
            return html! {};
        };
        let variables = words::counted(joined.arrays.len() as u64, "variable");
        let title = match self.files.as_ref().map(|files| &files.names[..]) {
            None => "The pasted header".to_owned(),
            Some([name]) => format!("{name}: {variables}"),
            Some(names @ [first, ..]) if !joined.is_cube => {
                format!("These {} files do not join, so the plan is for {first}", names.len())
            }
            Some(names) if joined.along.is_empty() => format!("{} files make one cube of {variables}", names.len()),
            Some(names) => format!(
                "{} files make one cube of {variables}, joined along {}",
                names.len(),
                joined.along.join(" and ")
            ),
        };
        let notice = |it: &Finding| ui::notice(it.tone, &it.message);
        let (first, rest) = joined.findings.split_at(joined.findings.len().min(FEW_FINDINGS));
        html! {
            <section class="card joined" aria-label="Your data">
                <h2>{title}</h2>
                if !first.is_empty() { <div class="notices">{for first.iter().map(notice)}</div> }
                if !rest.is_empty() {
                    <details><summary>{format!("{} more", rest.len())}</summary><div class="notices">{for rest.iter().map(notice)}</div></details>
                }
            </section>
        }
    }

    fn variable_menu(&self, form: &Form) -> Option<Html> {
        let joined = self.joined.clone().filter(|joined| !joined.arrays.is_empty())?;
        let mut arrays: Vec<&Array> = joined.arrays.iter().filter(|array| !array.axes.is_empty()).collect();
        arrays.sort_by_key(|array| array.is_coordinate);
        let option = |array: &&Array| {
            (array.name.clone().into(), format!("{}  ({})", array.name, words::shape(&array.shape())).into())
        };
        let options: ui::Options = arrays.iter().map(option).collect();
        let on_change = form.change(move |query, name: String| {
            preferred(&joined.arrays, &name).map_or(query.clone(), |array| switched(query, &joined.arrays, array))
        });
        Some(
            html! { <Select id="variable" label="Variable" {options} value={form.query.get("variable").to_owned()} {on_change} /> },
        )
    }
}

pub fn card(source: &Source, form: &Form) -> Html {
    let preset = |&(name, keys): &(&'static str, &'static str)| {
        let (keys, forget) = (Query::parse(keys), source.forget.clone());
        let current = description::matches(&form.query, &keys).then_some("true");
        let onclick = form.change(move |query, _| {
            forget.emit(());
            description::replaced(&description::without_dimensions(query), &keys)
        });
        html! { <button type="button" class="button chip" aria-current={current} {onclick}>{name}</button> }
    };
    let others = DataType::ALL.into_iter().filter(|dtype| *dtype != DataType::Float32);
    let dtypes: Vec<_> = [DataType::Float32].into_iter().chain(others).map(|it| (it.name(), it.name())).collect();
    // Typing over a preset makes it another dataset, whose name and present chunks are not known.
    let on_dims = form.change(|query, dims: String| {
        let is_preset = PRESETS.iter().any(|(_, keys)| {
            ["dims", "variable", "source-chunks"].iter().all(|key| Query::parse(keys).get(key) == query.get(key))
        });
        let next = query.with_all("dims", [&*dims]);
        if is_preset { next.with("source-chunks", "").with("variable", "") } else { next }
    });
    let body = html! {
        <>
            <div class="row presets" role="group" aria-label="Presets">{for PRESETS.iter().map(preset)}</div>
            {source.variable_menu(form).unwrap_or_default()}
            <TextField id="dims" label="Dimensions" value={form.query.get("dims").to_owned()} on_change={on_dims} wraps=true
                placeholder="time:8760,lat:721,lon:1440" fault={form.faults.about("dims")}
                hint="`name:length`, and `@step` to see days and degrees" />
            <div class="fields">
                {form.menu("dtype", "Type", &dtypes)}
                {form.text("ratio", "Compression ratio", "2", "")}
            </div>
            {form.text("source-chunks", "Chunks of the source", "unknown", "")}
            <div class="drop">
                if let Some(progress) = source.opening.progress.clone() {
                    <Working {progress} on_cancel={source.opening.cancel.reform(drop)} />
                } else {
                    <p class="hint">{"Or drop NetCDF or HDF5 files of any size. Only headers and coordinates are read."}</p>
                    <div class="row">
                        <FileButton label="Choose files" on_files={&source.on_files} />
                        if source.files.is_some() { {ui::button("", Icon::Close, "Close them", source.forget.reform(drop))} }
                    </div>
                }
            </div>
            <div class="notices" hidden={source.opening.fault.is_none()}>{source.opening.fault.as_ref().map(|fault| ui::notice(Tone::Error, fault))}</div>
            <details>
                <summary>{"Paste a header"}</summary>
                <TextField id="header" label="Output of ncdump -h, or of print(ds) in xarray" lines=6 value={&source.header}
                    on_change={&source.on_header} fault={source.header_fault.clone()} />
            </details>
        </>
    };
    ui::card("Dataset", html! {}, body)
}
