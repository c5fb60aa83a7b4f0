//! The CF conventions: calendars, units, packing and the roles of dimensions.

pub mod roles;
