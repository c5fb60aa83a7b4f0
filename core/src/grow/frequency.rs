//! The distance between the steps of a template, spelled as pandas does, in any calendar.

use std::fmt;
use std::str::FromStr;

use crate::cf::calendar::Calendar;
use crate::cf::time::{DAY, Instant, SECOND, add_months};

/// The units of fixed length, longest first, each with the spelling that we print and others.
const FIXED: [(i128, &[&str]); 5] = [
    (DAY, &["D", "d", "day", "days"]),
    (3600 * SECOND, &["h", "H", "hr", "hour", "hours"]),
    (60 * SECOND, &["min", "T", "minute", "minutes"]),
    (SECOND, &["s", "S", "sec", "second", "seconds"]),
    (1_000_000, &["ms"]),
];

/// From one step to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frequency {
    /// This many nanoseconds.
    Fixed(i128),
    /// This many months, on the same day of each.
    Months(i64),
    /// This many months, on the last day of each.
    MonthEnds(i64),
}

impl Frequency {
    /// The step `count` after `start`, if the calendar has it.
    ///
    /// ```
    /// use zarrplan_core::cf::{calendar::Calendar::Day360, time};
    /// let (start, monthly) = (time::parse_instant("2000-01-30", Day360), "1ME".parse::<zarrplan_core::grow::Frequency>());
    /// let next = monthly.unwrap().step(start.unwrap(), 1, Day360).unwrap();
    /// assert_eq!(time::format_instant(next, Day360), "2000-02-30 00:00:00");
    /// ```
    pub fn step(self, start: Instant, count: i64, calendar: Calendar) -> Option<Instant> {
        match self {
            Self::Fixed(nanos) => start.checked_add(nanos.checked_mul(count.into())?),
            Self::Months(months) => add_months(start, months.checked_mul(count)?, calendar),
            Self::MonthEnds(months) => {
                let day = calendar.date(i64::try_from(start.div_euclid(DAY)).ok()?).day;
                let first = start - i128::from(day - 1) * DAY;
                Some(add_months(first, months.checked_mul(count)?.checked_add(1)?, calendar)? - DAY)
            }
        }
    }

    /// The frequency of rising `instants`, some of which may be absent.
    pub fn of(instants: &[Instant]) -> Option<Self> {
        let least = instants.windows(2).map(|pair| pair[1] - pair[0]).filter(|it| *it > 0).min()?;
        let months = [1, 3, 6, 12].into_iter().find(|months| (months * 28 * DAY..=months * 31 * DAY).contains(&least));
        Some(months.map_or(Self::Fixed(least), |months| Self::Months(months as i64)))
    }
}

impl FromStr for Frequency {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (count, unit) = text.trim().split_at(text.trim().find(|it: char| !it.is_ascii_digit()).unwrap_or(0));
        let count = if count.is_empty() { Some(1) } else { count.parse::<u32>().ok().filter(|count| *count > 0) };
        let frequency = count.and_then(|count| match unit.trim() {
            "MS" => Some(Self::Months(count.into())),
            "QS" => Some(Self::Months(3 * i64::from(count))),
            "YS" | "AS" => Some(Self::Months(12 * i64::from(count))),
            "ME" | "M" => Some(Self::MonthEnds(count.into())),
            "W" => Some(Self::Fixed(7 * DAY * i128::from(count))),
            unit => FIXED.iter().find(|it| it.1.contains(&unit)).map(|it| Self::Fixed(it.0 * i128::from(count))),
        });
        frequency.ok_or_else(|| {
            format!(
                "`{text}` is not a frequency; use a count and one of s, min, h, D, W, MS, ME, QS and YS, such as 6h"
            )
        })
    }
}

impl fmt::Display for Frequency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Fixed(nanos) => match FIXED.iter().find(|it| nanos % it.0 == 0) {
                Some((unit, names)) => write!(f, "{}{}", nanos / unit, names[0]),
                None => write!(f, "{nanos} ns"),
            },
            Self::Months(months) => write!(f, "{months}MS"),
            Self::MonthEnds(months) => write!(f, "{months}ME"),
        }
    }
}
