//! The CF conventions: calendars, units, packing and the roles of dimensions.

pub mod calendar;
pub mod packing;
pub mod roles;
pub mod time;
pub mod units;
