"""Making, reading and inspecting kerchunk manifests."""
