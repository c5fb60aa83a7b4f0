#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| zarrplan_fuzz::hdf5(data));
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, _most: usize, seed: u32| {
    zarrplan_fuzz::mutate_hdf5(data, size, seed)
});
