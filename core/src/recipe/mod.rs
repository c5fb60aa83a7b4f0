//! A job as plain data.
