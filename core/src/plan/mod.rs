//! Chooses chunk and shard shapes from what reads cost.
