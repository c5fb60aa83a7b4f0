"""Every way to install zarrplan."""
