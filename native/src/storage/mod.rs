//! Files, buckets and web servers behind one interface.
