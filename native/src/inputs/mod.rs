//! Turns the inputs named on the command line into datasets.
