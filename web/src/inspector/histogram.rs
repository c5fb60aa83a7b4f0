//! How a variable's stored chunk sizes are spread.

use yew::prelude::*;
use zarrplan_core::explore::Histogram;

use super::Held;
use crate::client::use_answer;
use crate::protocol::Request;
use crate::ui::{self, Tone, words};

#[derive(PartialEq, Properties)]
pub struct HistogramProps {
    pub held: Held,
    /// The variable's position.
    pub at: usize,
}

#[component]
pub fn SizeHistogram(HistogramProps { held, at }: &HistogramProps) -> Html {
    let answer = use_answer::<Histogram>(Some((&held.reader, Request::Histogram(*at))));
    let body = answer.map(|answer| match &answer.1 {
        Ok(Histogram { counts, .. }) if counts.is_empty() => {
            html! { <p class="hint">{"No reference gives a size."}</p> }
        }
        Ok(Histogram { counts, least, .. }) if counts.len() == 1 => {
            html! { <p>{format!("{} of {}.", words::counted(counts[0], "chunk"), words::counted(*least, "byte"))}</p> }
        }
        Ok(histogram) => bars(histogram),
        Err(fault) => ui::notice(Tone::Error, fault),
    });
    ui::card("Stored chunk sizes", html! {}, body.unwrap_or_default())
}

fn bars(histogram: &Histogram) -> Html {
    let tallest = histogram.counts.iter().copied().max().unwrap_or(1);
    let bar = |(at, &count): (usize, &u64)| {
        let (least, most) = histogram.bin(at);
        let title = format!(
            "{} of {} to {} bytes",
            words::counted(count, "chunk"),
            words::grouped(least),
            words::grouped(most)
        );
        // A lone outlier is the interesting one, so it never shrinks to nothing.
        let height = if count == 0 { 0.0 } else { (count as f64 / tallest as f64 * 100.0).max(1.5) };
        html! { <div {title}><span style={format!("height: {height:.1}%")}></span></div> }
    };
    let (least, most) = (words::bytes(histogram.least), words::bytes(histogram.most));
    html! {
        <figure class="histogram" role="img" aria-label={format!("Histogram of sizes from {least} to {most}")}>
            <small>{words::counted(tallest, "chunk")}</small>
            <div class="bars">{for histogram.counts.iter().enumerate().map(bar)}</div>
            <div class="ends"><small>{least}</small><small>{most}</small></div>
        </figure>
    }
}
