//! The groups and variables of a manifest.

use yew::prelude::*;
use zarrplan_core::dataset::split_path;
use zarrplan_core::explore::Overview;

use super::Held;
use crate::ui::{Icon, TextField, words};

/// More entries than this are reached by the filter.
const MAX_ENTRIES: usize = 400;
/// With more entries than this, there is a filter.
const FEW_ENTRIES: usize = 14;

/// A group or a variable, by its position in the overview.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Node {
    Group(usize),
    Variable(usize),
}

impl Node {
    /// The one at `path`, or else the largest variable.
    pub fn named(overview: &Overview, path: Option<&str>) -> Self {
        let variables = || overview.variables.iter().enumerate();
        let variable = variables().find(|(_, it)| Some(&*it.path) == path).map(|(at, _)| Self::Variable(at));
        let group = || overview.groups.iter().position(|it| Some(&**it) == path).map(Self::Group);
        let largest =
            || variables().rev().max_by_key(|(_, it)| (it.bytes, it.stored_bytes)).map(|(at, _)| Self::Variable(at));
        variable.or_else(group).or_else(largest).unwrap_or(Self::Group(0))
    }
}

#[derive(PartialEq, Properties)]
pub struct TreeProps {
    pub held: Held,
    /// The one that is shown.
    pub node: Node,
    /// Called with a path.
    pub on_pick: Callback<String>,
}

#[component]
pub fn Tree(TreeProps { held, node, on_pick }: &TreeProps) -> Html {
    let overview = &held.overview;
    let filter = use_state(String::new);
    // Each group, then its variables, then the groups in it.
    let entries = use_memo(held.clone(), |_| {
        let groups = overview.groups.iter().enumerate().map(|(at, path)| (Node::Group(at), path.clone()));
        let variables = overview.variables.iter().enumerate().map(|(at, it)| (Node::Variable(at), it.path.clone()));
        let mut entries: Vec<_> = groups.chain(variables).collect();
        entries.sort_by_cached_key(|(node, path)| {
            if let Node::Group(_) = node { path } else { split_path(path).0 }.replace('/', "\0")
        });
        entries
    });
    let wanted = filter.trim().to_ascii_lowercase();
    let matching: Vec<_> = entries.iter().filter(|(_, path)| path.to_ascii_lowercase().contains(&wanted)).collect();

    let entry = |(entry, path): &&(Node, String)| {
        let depth = path.split('/').filter(|part| !part.is_empty()).count().min(6);
        let name = if wanted.is_empty() { split_path(path).1 } else { path };
        let body = match *entry {
            Node::Group(_) => html! { <b>{Icon::Folder.html()}{if path.is_empty() { "/" } else { name }}</b> },
            Node::Variable(at) => {
                let variable = &overview.variables[at];
                html! { <><b>{name}</b><small>{format!("{} · {}", variable.dtype, words::shape(&variable.shape))}</small></> }
            }
        };
        let path = path.clone();
        html! {
            <li style={format!("margin-left: {}px", depth * 12)}>
                <button type="button" aria-current={(entry == node).then_some("true")} onclick={on_pick.reform(move |_| path.clone())}>
                    {body}
                </button>
            </li>
        }
    };
    html! {
        <nav class="card tree" aria-label="Groups and variables">
            <h2>{"Contents"}</h2>
            if entries.len() > FEW_ENTRIES {
                <TextField id="filter" label="Filter by name" bare=true placeholder="Filter by name" value={(*filter).clone()}
                    on_change={let filter = filter.clone(); move |text| filter.set(text)} />
            }
            <ul>{for matching.iter().take(MAX_ENTRIES).map(entry)}</ul>
            if matching.len() > MAX_ENTRIES {
                <p class="hint">{format!("{} more. Filter to reach them.", words::grouped((matching.len() - MAX_ENTRIES) as u64))}</p>
            }
        </nav>
    }
}
