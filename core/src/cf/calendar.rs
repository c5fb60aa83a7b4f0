//! The CF calendars, as a count of days.
//!
//! In the real-world calendars day 0 is 1970-01-01 (Gregorian), so their counts name the same days.
//! As in cftime, `standard` and `julian` have no year 0.

use std::fmt;

/// A CF calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Calendar {
    /// Julian until 1582-10-04, Gregorian from 1582-10-15.
    Standard,
    /// Gregorian at all times.
    ProlepticGregorian,
    /// A leap year every four years.
    Julian,
    /// 365 days a year.
    NoLeap,
    /// 366 days a year.
    AllLeap,
    /// Twelve months of 30 days.
    Day360,
}

/// A day in some calendar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Date {
    /// The year.
    pub year: i64,
    /// From 1.
    pub month: u8,
    /// From 1.
    pub day: u8,
}

const REFORM: Date = Date { year: 1582, month: 10, day: 15 };
/// The count of 1582-10-15, the first Gregorian day of the standard calendar.
pub const REFORM_DAY: i64 = -141_427;
/// Years past this are refused, which keeps every count far from overflow.
const YEAR_LIMIT: i64 = 1_000_000_000;

impl Calendar {
    /// The calendar of this name or alias.
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name.trim().to_ascii_lowercase().as_str() {
            "" | "standard" | "gregorian" | "utc" => Self::Standard,
            "proleptic_gregorian" | "tai" => Self::ProlepticGregorian,
            "julian" => Self::Julian,
            "noleap" | "no_leap" | "365_day" | "365_days" => Self::NoLeap,
            "all_leap" | "366_day" | "366_days" => Self::AllLeap,
            "360_day" | "360_days" | "360" => Self::Day360,
            _ => return None,
        })
    }

    /// CF's name for it.
    pub fn name(self) -> &'static str {
        ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"][self as usize]
    }

    fn skips_year_zero(self) -> bool {
        matches!(self, Self::Standard | Self::Julian)
    }

    /// The count of the first day of an astronomical year, in a calendar with one rule.
    fn new_year(self, year: i64) -> i64 {
        let before = |period: i64| (year + period - 1).div_euclid(period);
        match self {
            Self::Standard | Self::ProlepticGregorian => 365 * year + before(4) - before(100) + before(400) - 719_528,
            Self::Julian => 365 * year + before(4) - 719_530,
            Self::NoLeap => 365 * (year - 1970),
            Self::AllLeap => 366 * (year - 1970),
            Self::Day360 => 360 * (year - 1970),
        }
    }

    fn month_lengths(self, year: i64) -> [i64; 12] {
        match self.new_year(year + 1) - self.new_year(year) {
            360 => [30; 12],
            days => [31, days - 337, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31],
        }
    }

    /// The count of `date`, or `None` if this calendar has no such day.
    ///
    /// ```
    /// use zarrplan_core::cf::calendar::{Calendar, Date};
    /// let leap_day = Date { year: 1972, month: 2, day: 29 };
    /// assert_eq!(Calendar::Standard.count(leap_day), Some(789));
    /// assert_eq!(Calendar::NoLeap.count(leap_day), None);
    /// ```
    pub fn count(self, date: Date) -> Option<i64> {
        if date.year.unsigned_abs() > YEAR_LIMIT as u64 || date.month == 0 {
            return None;
        }
        let rule = if self == Self::Standard && date < REFORM { Self::Julian } else { self };
        let year = date.year + i64::from(self.skips_year_zero() && date.year < 0);
        let earlier_months: i64 = rule.month_lengths(year).iter().take(usize::from(date.month) - 1).sum();
        let count = rule.new_year(year) + earlier_months + i64::from(date.day) - 1;
        (self.date(count) == date).then_some(count)
    }

    /// The date of a count, held to a billion years either way.
    pub fn date(self, count: i64) -> Date {
        let count = count.clamp(-367 * YEAR_LIMIT, 367 * YEAR_LIMIT);
        let rule = if self == Self::Standard && count < REFORM_DAY { Self::Julian } else { self };
        let days_in_400_years = rule.new_year(400) - rule.new_year(0);
        let mut year = ((count - rule.new_year(0)) * 400).div_euclid(days_in_400_years) + 1;
        while rule.new_year(year) > count {
            year -= 1;
        }
        let (mut day, mut month) = (count - rule.new_year(year), 1);
        for length in rule.month_lengths(year) {
            if day < length {
                break;
            }
            day -= length;
            month += 1;
        }
        Date { year: year - i64::from(self.skips_year_zero() && year <= 0), month, day: day as u8 + 1 }
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.year < 0 { "-" } else { "" };
        write!(f, "{sign}{:04}-{:02}-{:02}", self.year.abs(), self.month, self.day)
    }
}

#[cfg(test)]
mod tests {
    use super::Calendar::*;
    use super::*;

    #[test]
    fn every_count_has_one_date_and_dates_rise() {
        let mut random = fastrand::Rng::with_seed(1);
        for calendar in [Standard, ProlepticGregorian, Julian, NoLeap, AllLeap, Day360] {
            for count in (0..5000).map(|_| random.i64(-900_000..400_000)).chain(REFORM_DAY - 2..REFORM_DAY + 2) {
                assert_eq!(calendar.count(calendar.date(count)), Some(count), "{calendar:?}");
                assert!(calendar.date(count) < calendar.date(count + 1));
            }
        }
    }

    #[test]
    fn the_standard_calendar_skips_ten_days() {
        assert_eq!(Standard.date(0).to_string(), "1970-01-01");
        assert_eq!(Standard.date(REFORM_DAY).to_string(), "1582-10-15");
        assert_eq!(Standard.date(REFORM_DAY - 1).to_string(), "1582-10-04");
        assert_eq!(Standard.count(Date { year: 1582, month: 10, day: 10 }), None);
    }
}
