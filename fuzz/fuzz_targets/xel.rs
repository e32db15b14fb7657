#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| sqlhop_fuzz::traces::xel(data));
