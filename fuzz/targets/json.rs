#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| zarrplan_fuzz::json(data));
