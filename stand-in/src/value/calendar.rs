//! Times as ticks of 100 ns since 0001-01-01, and as ISO 8601 text.

use std::time::SystemTime;

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};

use super::Type;

pub const TICKS_PER_SECOND: i128 = 10_000_000;
pub const TICKS_PER_MINUTE: i128 = 60 * TICKS_PER_SECOND;
pub const TICKS_PER_DAY: i128 = 86_400 * TICKS_PER_SECOND;
pub const YEAR_1900: i128 = 693_595 * TICKS_PER_DAY;
pub const YEAR_10000: i128 = 3_652_059 * TICKS_PER_DAY;
const YEAR_1970: i128 = 719_162 * TICKS_PER_DAY;
const ORIGIN: DateTime = civil::datetime(1, 1, 1, 0, 0, 0, 0);

pub fn now() -> i128 {
    let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    YEAR_1970 + (since.as_nanos() / 100) as i128
}

/// A `datetimeoffset` in one number that sorts by its UTC time.
pub fn pack_offset(utc: i128, minutes: i128) -> i128 {
    utc * 4096 + minutes + 2048
}

pub fn unpack_offset(packed: i128) -> (i128, i128) {
    (packed.div_euclid(4096), packed.rem_euclid(4096) - 2048)
}

/// Local ticks, and minutes east of UTC. A time alone falls on 1900-01-01.
pub fn parse(text: &str) -> Option<(i128, i128)> {
    let text = text.trim().trim_end_matches('Z');
    let zone = text.rfind(['+', '-']).filter(|&at| text[..at].contains(':'));
    let (text, minutes) = match zone {
        Some(at) => {
            let (hours, minutes) = text[at + 1..].split_once(':')?;
            let size = i128::from(hours.parse::<u8>().ok()?) * 60
                + i128::from(minutes.parse::<u8>().ok()?);
            let east = text[at..].starts_with('+');
            (text[..at].trim_end(), (size <= 840).then_some(if east { size } else { -size })?)
        }
        None => (text, 0),
    };
    let ticks = if text.contains(':') && !text.contains(['-', ' ', 'T']) {
        let mut parts = text.split(':').map(|part| part.parse::<f64>().ok());
        let mut part = |limit| parts.next().unwrap_or(Some(0.0)).filter(|&n| n < limit);
        let seconds = part(24.0)? * 3600.0 + part(60.0)? * 60.0 + part(60.0)?;
        YEAR_1900 + (seconds * 1e7).round() as i128
    } else {
        text.parse::<DateTime>().ok()?.duration_since(ORIGIN).as_nanos() / 100
    };
    Some((ticks, minutes))
}

pub fn format(local: i128, minutes: i128, ty: Type) -> Option<String> {
    let since = SignedDuration::from_secs(i64::try_from(local / TICKS_PER_SECOND).ok()?);
    let time = ORIGIN.checked_add(since).ok()?;
    let clock = |scale: u8| {
        let fraction = format!(".{:07}", local % TICKS_PER_SECOND);
        let shown = if scale == 0 { 0 } else { usize::from(scale) + 1 };
        format!("{}{}", time.time(), &fraction[..shown])
    };
    Some(match ty {
        Type::Date => time.date().to_string(),
        Type::Time(scale) => clock(scale),
        Type::DateTime2(scale) => format!("{} {}", time.date(), clock(scale)),
        Type::DateTimeOffset(scale) => {
            let (sign, size) = (if minutes < 0 { '-' } else { '+' }, minutes.abs());
            format!("{} {} {sign}{:02}:{:02}", time.date(), clock(scale), size / 60, size % 60)
        }
        _ => format!("{} {}", time.date(), clock(3)),
    })
}
