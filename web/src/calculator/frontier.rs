//! The time for a series against the time for a map, on logarithmic axes, for the layouts that nothing beats at both.

use std::rc::Rc;

use yew::prelude::*;
use zarrplan_core::explore::{Outcome, Query};
use zarrplan_core::plan::{Frontier, Point};
use zarrplan_core::size::duration;

use crate::client::{Worker, use_answer};
use crate::protocol::Request;
use crate::ui::{self, Tone, words};

const TITLE: &str = "Series against maps";
/// The plot's area in a picture of 480 by 262.
const LEFT: f64 = 66.0;
const RIGHT: f64 = 468.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = 222.0;
/// Round times, in seconds.
const TICKS: [(f64, &str); 11] = [
    (1e-3, "1 ms"),
    (1e-2, "10 ms"),
    (0.1, "0.1 s"),
    (1.0, "1 s"),
    (10.0, "10 s"),
    (60.0, "1 min"),
    (600.0, "10 min"),
    (3600.0, "1 h"),
    (86_400.0, "1 day"),
    (2_592_000.0, "30 days"),
    (31_557_600.0, "1 year"),
];

/// `query` with these chunks, and without the settings that could contradict them.
pub fn picked(query: &Query, chunking: String) -> Query {
    let shards = Some(query.get("shards")).filter(|shards| !shards.contains([':', '='])).unwrap_or("");
    query.with("chunking", &chunking).with("shards", shards).with("chunk-domain", "")
}

/// A logarithmic axis.
struct Scale {
    logs: (f64, f64),
    pixels: (f64, f64),
}

impl Scale {
    fn new(seconds: impl Iterator<Item = f64>, pixels: (f64, f64)) -> Self {
        let (least, most) =
            seconds.map(f64::log10).fold((f64::MAX, f64::MIN), |(least, most), it| (least.min(it), most.max(it)));
        // At least a decade, so that there is a tick.
        let margin = ((most - least) * 0.07).max((1.1 - (most - least)) / 2.0);
        Self { logs: (least - margin, most + margin), pixels }
    }

    fn at(&self, seconds: f64) -> f64 {
        let share = (seconds.log10() - self.logs.0) / (self.logs.1 - self.logs.0);
        (self.pixels.0 + share * (self.pixels.1 - self.pixels.0)).round()
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, &'static str)> {
        let within = TICKS.into_iter().filter(|tick| (self.logs.0..self.logs.1).contains(&tick.0.log10()));
        within.map(|(seconds, text)| (self.at(seconds), text))
    }
}

fn caption(point: &Point) -> String {
    let (series, map) = (duration(point.series_seconds), duration(point.map_seconds));
    format!("{}: a series in {series}, a map in {map}", words::shape(&point.chunks))
}

#[derive(PartialEq, Properties)]
pub struct FrontierProps {
    pub outcome: Rc<Outcome>,
    /// The search for a frontier is that for many plans, and takes longer than a frame.
    pub scheduler: Option<Worker>,
    /// Called with a value for `chunking`.
    pub on_pick: Callback<String>,
}

#[component]
pub fn FrontierPlot(FrontierProps { outcome, scheduler, on_pick }: &FrontierProps) -> Html {
    let flags = outcome.recipe.to_flags().into_iter().map(|(flag, value)| (flag.to_owned(), value)).collect();
    let request = Request::Frontier(outcome.array.clone(), outcome.shown().planned.layout.clone(), flags);
    let answer = use_answer::<Option<Frontier>>(scheduler.as_ref().map(|worker| (worker, request.clone())));
    let is_busy = answer.as_ref().is_none_or(|answer| answer.0 != request);
    let Frontier { points, chosen, zarrio, source } = match answer.as_ref().map(|answer| &answer.1) {
        Some(Ok(Some(frontier))) => frontier,
        Some(Ok(None)) => return html! {},
        Some(Err(fault)) => return ui::card(TITLE, html! {}, ui::notice(Tone::Warning, fault)),
        None => return ui::card(TITLE, html! {}, html! {}),
    };
    let all = || points.iter().chain([chosen, zarrio]).chain(source);
    let x = Scale::new(all().map(|point| point.series_seconds), (LEFT, RIGHT));
    let y = Scale::new(all().map(|point| point.map_seconds), (BOTTOM, TOP));
    let place = |point: &Point| format!("{} {}", x.at(point.series_seconds), y.at(point.map_seconds));

    let marker = |class: &'static str, name: &str, point: &Point| {
        let chunking = point.chunking.clone();
        let pick = on_pick.reform(move |()| chunking.clone());
        let onclick = pick.reform(drop);
        let onkeydown = move |event: KeyboardEvent| {
            if matches!(event.key().as_str(), "Enter" | " ") {
                event.prevent_default();
                pick.emit(());
            }
        };
        let text = format!("{name}{}", caption(point));
        html! {
            <g class={classes!("point", class)} transform={format!("translate({})", place(point))} role="button" tabindex="0"
                aria-label={text.clone()} {onclick} {onkeydown}>
                <title>{text}</title>
                <circle class="reach" r="11" />
                {shape(class)}
            </g>
        }
    };
    let x_tick = |(at, text): (f64, &str)| {
        html! {
            <><path class="rule" d={format!("M{at} {TOP}V{BOTTOM}")} /><text x={at.to_string()} y="237" text-anchor="middle">{text}</text></>
        }
    };
    let y_tick = |(at, text): (f64, &str)| {
        html! {
            <><path class="rule" d={format!("M{LEFT} {at}H{RIGHT}")} /><text x="60" y={(at + 4.0).to_string()} text-anchor="end">{text}</text></>
        }
    };
    let entry = |class: &'static str, name: &str| {
        html! {
            <li><svg class={classes!("key", class)} viewBox="-10 -10 20 20" aria-hidden="true">{shape(class)}</svg>{name}</li>
        }
    };
    let body = html! {
        <>
            <svg class="picture frontier" viewBox="0 0 480 262" aria-busy={is_busy.to_string()} role="group"
                aria-label="Layouts by the time for a series and for a map">
                <g>{for x.ticks().map(x_tick)}</g>
                <g>{for y.ticks().map(y_tick)}</g>
                <path class="axis" d={format!("M{LEFT} {TOP}V{BOTTOM}H{RIGHT}")} />
                <text x="267" y="256" text-anchor="middle">{"Time to read one point's series"}</text>
                <text transform="translate(11 115) rotate(-90)" text-anchor="middle">{"Time to read one map"}</text>
                <path class="curve" d={format!("M{}", points.iter().map(place).collect::<Vec<_>>().join("L"))} />
                {marker("zarrio", "zarrio's rule, ", zarrio)}
                <g>{source.as_ref().map(|source| marker("source", "The source, ", source))}</g>
                <g>{for points.iter().map(|point| marker("best", "", point))}</g>
                <g class="chosen" transform={format!("translate({})", place(chosen))}>{shape("chosen")}</g>
            </svg>
            <ul class="legend">
                {entry("chosen", "Chosen")}
                {entry("best", "Best trades")}
                if source.is_some() { {entry("source", "Source")} }
                {entry("zarrio", "zarrio's rule")}
            </ul>
        </>
    };
    ui::card(TITLE, html! { <small>{"Click a point to use its layout"}</small> }, body)
}

/// Each kind of point has a shape of its own, so colour is never the only sign.
fn shape(class: &str) -> Html {
    let path = match class {
        "source" => "M-5.5-5.5h11v11h-11z",
        "zarrio" => "M0-7.5 7.5 0 0 7.5-7.5 0z",
        "chosen" => "M0-8a8 8 0 1 0 .01 0z",
        _ => "M0-4a4 4 0 1 0 .01 0z",
    };
    html! { <path class="shape" d={path} /> }
}
