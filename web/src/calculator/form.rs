//! Controls that are tied to keys of the address.

use yew::prelude::*;
use zarrplan_core::explore::{Faults, Query, description};

use crate::browser;
use crate::ui::{Choice, Options, Select, TextField};

/// The state, the way to change it, and what is wrong with it.
#[derive(Clone, PartialEq)]
pub struct Form {
    pub query: Query,
    pub on_query: Callback<Query>,
    pub faults: Faults,
}

/// Values and their labels.
pub type Labelled<'a> = &'a [(&'static str, &'static str)];

pub fn options(labelled: Labelled) -> Options {
    labelled.iter().map(|&(value, label)| (value.into(), label.into())).collect()
}

impl Form {
    /// A callback that moves to the state that `change` makes of this one.
    pub fn change<T: 'static>(&self, change: impl Fn(&Query, T) -> Query + 'static) -> Callback<T> {
        self.on_query.reform(move |value| change(&description::or_example(browser::query()), value))
    }

    /// A callback that sets `key`.
    pub fn setter(&self, key: &str) -> Callback<String> {
        let key = key.to_owned();
        // With no `dims` at all, the address would mean the worked example.
        self.change(
            move |query, value: String| {
                if key == "dims" { query.with_all(&key, [&*value]) } else { query.with(&key, &value) }
            },
        )
    }

    /// A field for `key`.
    pub fn text(&self, key: &str, label: &str, placeholder: &str, hint: &'static str) -> Html {
        html! {
            <TextField id={key.to_owned()} label={label.to_owned()} value={self.query.get(key).to_owned()} {hint}
                placeholder={placeholder.to_owned()} on_change={self.setter(key)} fault={self.faults.about(key)} />
        }
    }

    /// Radio buttons for `key`. The first value is the default.
    pub fn choice(&self, key: &'static str, label: &'static str, labelled: Labelled) -> Html {
        let (value, on_change) = self.pick(key, labelled);
        html! { <Choice id={key} {label} options={options(labelled)} {value} {on_change} fault={self.faults.about(key)} /> }
    }

    /// A menu for `key`. The first value is the default.
    pub fn menu(&self, key: &'static str, label: &'static str, labelled: Labelled) -> Html {
        let (value, on_change) = self.pick(key, labelled);
        html! { <Select id={key} {label} options={options(labelled)} {value} {on_change} fault={self.faults.about(key)} /> }
    }

    /// The default is left out of the address, as it would be left out of a command.
    fn pick(&self, key: &'static str, labelled: Labelled) -> (String, Callback<String>) {
        let default = labelled[0].0;
        let value = Some(self.query.get(key)).filter(|value| !value.is_empty()).unwrap_or(default);
        let on_change =
            self.change(move |query, value: String| query.with(key, if value == default { "" } else { &value }));
        (value.to_owned(), on_change)
    }
}
