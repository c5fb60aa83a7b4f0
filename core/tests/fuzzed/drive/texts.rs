//! The targets whose input is something that a user types or pastes.

use zarrplan_core::cf::calendar::Calendar;
use zarrplan_core::cf::time::{self, TimeUnits};
use zarrplan_core::cf::units;
use zarrplan_core::dataset::Number;
use zarrplan_core::explore::{Outcome, Query, Tool, description};
use zarrplan_core::plan::{self, Array};
use zarrplan_core::recipe::Recipe;

use super::datasets::goes_on;

/// A recipe file. What is accepted must survive being written as a file and as flags.
pub fn recipe(data: &[u8]) {
    let Ok(recipe) = Recipe::from_yaml(&String::from_utf8_lossy(data)) else { return };
    let written = recipe.to_yaml();
    assert_eq!(Recipe::from_yaml(&written).map(|it| it.to_yaml()).as_ref(), Ok(&written));
    let mut from_flags = Recipe::default();
    recipe.to_flags().iter().for_each(|(flag, value)| _ = from_flags.set(flag, value));
    recipe.to_command(&[], "out.zarr");
    recipe.each_output().iter().for_each(|(_, own)| _ = own.notes());
}

/// Lines that hold time units, a calendar, a number in them, and other units to compare them with.
pub fn time(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let mut lines = text.lines();
    let [text, calendar, number, other] = [(); 4].map(|()| lines.next().unwrap_or_default());
    assert_eq!(units::same(text, other), units::same(other, text));
    let Some(units) = Calendar::parse(calendar).and_then(|calendar| TimeUnits::parse(text, calendar)) else { return };
    if let Some(again) = TimeUnits::parse(&units.text(), units.calendar) {
        assert_eq!(again, units);
    }
    let whole = number.parse::<i64>().ok().map(|whole| Number::Int(whole.into()));
    let Some(instant) = whole.or(number.parse().ok().map(Number::Float)).and_then(|it| units.instant(it)) else {
        return;
    };
    time::format_instant(instant, units.calendar);
    assert!(whole.is_none() || units.value(instant) == whole);
    let coarsest = TimeUnits::coarsest(units.epoch, units.calendar, [instant]);
    assert!(coarsest.value(instant).and_then(|it| coarsest.instant(it)).is_none_or(|again| again == instant));
}

/// A header as `ncdump` or xarray prints it.
pub fn pasted(data: &[u8]) {
    let Ok(dataset) = zarrplan_core::pasted::parse(&String::from_utf8_lossy(data)) else { return };
    let arrays = Array::of_dataset(&dataset);
    if let Some(first) = arrays.first().filter(|_| goes_on(data)) {
        _ = Outcome::new(&description::describe(first), Some(&arrays));
    }
}

/// What follows the `#` in the page's address.
pub fn address(data: &[u8]) {
    let (tool, query) = Tool::from_hash(&String::from_utf8_lossy(data));
    assert_eq!(Tool::from_hash(&tool.link(&query)), (tool, Query::clone(&query)));
    let Ok(outcome) = Outcome::new(&description::or_example(query), None) else { return };
    let layout = &outcome.shown().planned.layout;
    assert!(!layout.chunks.contains(&0) && layout.object().iter().zip(&layout.chunks).all(|(a, b)| a % b == 0));
    outcome.report.xarray_encoding();
    outcome.recipe.to_command(&[], "out.zarr");
    description::describe(&outcome.array);
    if goes_on(data) {
        _ = plan::frontier(&outcome.array, &outcome.recipe, layout);
    }
}
