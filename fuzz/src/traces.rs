//! SQL Server's traces through import. Each input is given the start that leads to its reader.

pub fn xel(data: &[u8]) {
    run(b"\x5a\x37\xab\xef\x0a\x00", data);
}

pub fn event_xml(data: &[u8]) {
    run(&[b"<RingBufferTarget>", &[b' '; 128][..]].concat(), data);
}

pub fn trc(data: &[u8]) {
    run(b"\xff\xfe\x90\x02\x01\0M\0i\0c\0r\0o\0s\0o\0f\0t\0 \0S\0Q\0L\0", data);
}

pub fn profiler_xml(data: &[u8]) {
    run(&[b"<TraceData>", &[b' '; 128][..]].concat(), data);
}

fn run(start: &[u8], data: &[u8]) {
    // A binary file's own start is replaced, so that its offsets hold.
    let rest = if start.is_ascii() { data } else { data.get(start.len()..).unwrap_or_default() };
    super::import::run(&[start, rest].concat());
}
