# Keeps the build machine's folders out of HDF5 and libnetcdf.
add_compile_options("-ffile-prefix-map=$ENV{HOME}=~")
# By default both also load plugins from under their build folder, which anyone could make on a user's machine.
set(H5_DEFAULT_PLUGINDIR /usr/local/hdf5/lib/plugin)
set(NETCDF_WITH_PLUGIN_DIR /usr/local/hdf5/lib/plugin)
