//! Finds the name that someone probably meant.

/// The known name that `typed` most likely stands for, if any is close: a slip, another case, or a short form.
///
/// ```
/// use zarrplan_core::recipe::nearest;
/// assert_eq!(nearest("lat", ["time", "latitude", "longitude"]), Some("latitude"));
/// assert_eq!(nearest("depth", ["time", "lat"]), None);
/// ```
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Edit distance is quadratic, and no slip is longer than this.
    let plain = |name: &str| name.chars().take(100).collect::<String>().to_lowercase().replace('-', "_");
    let typed = plain(typed);
    let distance = |name: &str| {
        let name = plain(name);
        let edits = strsim::osa_distance(&typed, &name);
        let (short, long) = if name.len() < typed.len() { (&name, &typed) } else { (&typed, &name) };
        let slip = edits <= long.len().div_ceil(3) && edits < long.len();
        let part = short.len() >= 3 && long.contains(short.as_str());
        (slip || part).then_some((!slip, edits))
    };
    known.into_iter().filter_map(|name| Some((distance(name)?, name))).min_by_key(|it| it.0).map(|it| it.1)
}

/// The end of a message about an unknown name: "did you mean `x`?", or else the choices.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 30;
    let known = indexmap::IndexSet::<_>::from_iter(known);
    if let Some(name) = nearest(typed, known.iter().copied()) {
        return format!("did you mean `{name}`?");
    }
    let listed = known.iter().take(SHOWN).copied().collect::<Vec<_>>().join(", ");
    match known.len() {
        0 => "there are none".to_owned(),
        1..=SHOWN => format!("the choices are {listed}"),
        count => format!("the choices are {listed} and {} more", count - SHOWN),
    }
}
