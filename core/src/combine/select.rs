//! Trims the inputs to the group and the variables that the user asked for.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::{CombineError, Options};
use crate::dataset::{Dataset, Storage, Variable, split_path};
use crate::read::Cells;

/// Whether the user's `name` means the variable at `path`, by its path or by its name.
pub fn names(name: &str, path: &str) -> bool {
    [path, split_path(path).1].contains(&name.trim_start_matches('/'))
}

/// As [`names`], for choosing variables: a compound's name means all its fields, but `pm2` does not mean `pm2.5`.
fn means(name: &str, variable: &Variable) -> bool {
    let is_within = |(at, _): (usize, &str)| names(name, &variable.path[..at]);
    names(name, &variable.path) || variable.encoding.field.is_some() && variable.path.match_indices('.').any(is_within)
}

pub(super) fn apply(datasets: &mut [Dataset], options: &Options) -> Result<(), CombineError> {
    if datasets.is_empty() {
        return Err(CombineError::NoInputs);
    }
    if let Some(group) = chosen_group(options) {
        for dataset in datasets.iter_mut() {
            take_group(dataset, group)?;
        }
    }
    refuse_unknown_names(datasets, options)?;
    for dataset in datasets {
        keep_named(dataset, options);
        for variable in &dataset.variables {
            if let Storage::Unsupported(reason) = &variable.storage {
                return Err(Cells::new(dataset, variable).unreadable(reason).into());
            }
        }
    }
    Ok(())
}

/// The paths in an input that `options` may keep, so that a reader need not index the other variables.
pub fn selected(mut outline: Dataset, options: &Options) -> Result<HashSet<String>, CombineError> {
    chosen_group(options).map(|group| take_group(&mut outline, group)).transpose()?;
    keep_named(&mut outline, options);
    Ok(outline.variables.iter().flat_map(|variable| outline.paths_in_input(&variable.path)).collect())
}

fn chosen_group(options: &Options) -> Option<&str> {
    options.group.as_deref().map(|it| it.trim_matches('/')).filter(|it| !it.is_empty())
}

fn keep_named(dataset: &mut Dataset, options: &Options) {
    if !options.variables.is_empty() {
        keep_with_coordinates(dataset, &options.variables);
    }
    dataset.variables.retain(|variable| !options.drop_variables.iter().any(|name| means(name, variable)));
}

pub(super) fn unknown<'a>(
    flag: &'static str,
    kind: &'static str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
) -> CombineError {
    CombineError::UnknownName { flag, kind, name: name.to_owned(), hint: crate::recipe::suggest(name, known) }
}

fn refuse_unknown_names(datasets: &[Dataset], options: &Options) -> Result<(), CombineError> {
    let all = || datasets.iter().flat_map(|dataset| &dataset.variables);
    for (flag, given) in [
        ("--variables", &options.variables),
        ("--drop-variables", &options.drop_variables),
        ("--identical-dims", &options.identical_dims),
    ] {
        let is_dim = |name: &String| flag == "--identical-dims" && all().any(|it| it.dims.contains(name));
        let is_meant = |name: &str, it: &Variable| {
            if flag == "--identical-dims" { names(name, &it.path) } else { means(name, it) }
        };
        if let Some(name) = given.iter().find(|name| !all().any(|it| is_meant(name, it)) && !is_dim(name)) {
            let known: IndexSet<&str> = all().map(|variable| &*variable.path).collect();
            return Err(unknown(flag, "variable", name, known.into_iter()));
        }
    }
    Ok(())
}

/// Makes `group` the root. Coordinates that it inherits from its parents come along.
fn take_group(dataset: &mut Dataset, group: &str) -> Result<(), CombineError> {
    if !dataset.groups.iter().any(|it| it.path == group) {
        let known = dataset.groups.iter().map(|it| it.path.as_str()).filter(|path| !path.is_empty());
        return Err(unknown("--group", "group", group, known));
    }
    let prefix = format!("{group}/");
    let within =
        |path: &str| if path == group { Some(String::new()) } else { path.strip_prefix(&prefix).map(str::to_owned) };
    dataset.groups.retain_mut(|it| within(&it.path).map(|path| it.path = path).is_some());
    let (mut kept, mut outside): (Vec<_>, Vec<_>) =
        dataset.variables.drain(..).partition(|it| it.path.starts_with(&prefix));
    kept.iter_mut().for_each(|variable| variable.path = variable.path[prefix.len()..].into());
    outside.sort_by_key(|variable| std::cmp::Reverse(variable.path.len()));
    for mut coordinate in outside.into_iter().filter(Variable::is_coordinate) {
        let name = coordinate.name();
        let is_parent = prefix.starts_with(&coordinate.path[..coordinate.path.len() - name.len()]);
        let uses =
            |it: &Variable| it.dims.iter().zip(&it.shape).any(|(dim, len)| dim == name && *len == coordinate.shape[0]);
        if is_parent && kept.iter().any(uses) && !kept.iter().any(|it| &*it.path == name) {
            coordinate.path = name.into();
            kept.push(coordinate);
        }
    }
    dataset.variables = kept;
    dataset.root = group.to_owned();
    Ok(())
}

fn keep_with_coordinates(dataset: &mut Dataset, wanted: &[String]) {
    let mut keep: Vec<bool> = dataset.variables.iter().map(|it| wanted.iter().any(|name| means(name, it))).collect();
    loop {
        let kept = dataset.variables.iter().zip(&keep).filter_map(|(variable, kept)| kept.then_some(variable));
        let needed: HashSet<&str> = kept.flat_map(Variable::described_by).collect();
        // A time variable may be what orders the files, though nothing names it.
        let orders =
            |it: &Variable| super::keys::has_time_units(it) && matches!(&it.dims[..], [dim] if needed.contains(&**dim));
        let more = |(variable, kept): (&Variable, &bool)| *kept || needed.contains(variable.name()) || orders(variable);
        let next: Vec<bool> = dataset.variables.iter().zip(&keep).map(more).collect();
        if std::mem::replace(&mut keep, next) == keep {
            break;
        }
    }
    let mut keep = keep.into_iter();
    dataset.variables.retain(|_| keep.next() == Some(true));
}
