//! Reads the header of a NetCDF or HDF5 file into a dataset.
