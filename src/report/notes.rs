//! What a reader must know before trusting the figures.

use sqlhop_capture::record::{Origin, seconds};
use sqlhop_forecast::forecast::Application;
use sqlhop_link::{Delay, figures, units};
use sqlhop_workload::Hint;

use super::figures::application_name;
use super::figures::{millis, times};
use super::inputs::Read;
use super::{calibration, queueing, trace};
use crate::text::{self, count, counted, duration};

/// A warning has room for this many applications.
const NAMED: usize = 4;
/// A range wider than this, high over low, comes from more than noise.
const WIDE: f64 = 1.25;
/// Below this many, the 95th percentile is the slowest.
const FEW_PAGES: u64 = 20;
/// A pool that this share of the pages waited for hides how fast they came.
const QUEUED_SHARE: f64 = 0.25;
/// A link that is this much later than asked did not keep time.
const LATE: f64 = 0.1;
const LATE_ANYWAY: u64 = 50_000;
/// The proxy's own delay is worth a word from this share of the recorded time.
const PROXY_SHARE: f64 = 0.05;

pub fn who_waits(read: &Read) -> Vec<String> {
    let (forecast, found) = (&read.forecast, &read.forecast.concurrency);
    if forecast.round_trips == 0 {
        return Vec::new();
    }
    let inferred = match found.threads {
        _ if found.arrivals > 0 => {
            format!(
                "work keeps arriving however slow the server is ({})",
                counted(found.arrivals, "arrival")
            )
        }
        0 | 1 => "one thread at a time".into(),
        threads => format!("up to {threads} threads side by side"),
    };
    let is_told = read.options().hints.0.iter().any(|(_, hint)| *hint != Hint::None);
    let mut first =
        format!("{}: {inferred}", if is_told { "With the threads given" } else { "Inferred" });
    if found.timer_ticks > 0 {
        first += &format!(", and a timer fires {}", counted(found.timer_ticks, "time"));
    }
    let named: Vec<String> =
        found.chain_connections.iter().map(|id| connection(*id, read)).collect();
    let chain = format!(
        "The finish waits for {} of the {} and {}, one after another, on connection{} {}{}.",
        count(found.chain_requests),
        counted(forecast.summary.totals.requests.max(found.chain_requests), "request"),
        counted(found.chain_logins, "login"),
        if named.len() == 1 { "" } else { "s" },
        named.join(", "),
        if found.chain_has_more_connections { " and more" } else { "" },
    );
    // Nobody waits for the end of a site's recording.
    let has_pages = forecast.applications.iter().any(|each| each.interactive);
    [first + ". --explain shows why."].into_iter().chain((!has_pages).then_some(chain)).collect()
}

fn connection(id: u64, read: &Read) -> String {
    let conn = sqlhop_capture::record::ConnId(id);
    let own = conn.number();
    if read.headers.len() > 1 {
        format!("{own} of capture {}", conn.source() + 1)
    } else {
        own.to_string()
    }
}

pub fn warnings(read: &Read) -> Vec<String> {
    let forecast = &read.forecast;
    let (coverage, totals, focus) = (&forecast.coverage, &forecast.summary.totals, &forecast.focus);
    let mut all = Vec::new();
    let mut warn = |when: bool, text: &dyn Fn() -> String| all.extend(when.then(text));

    let traces = &read.server_side.traces;
    for warning in traces.iter().flat_map(trace::warnings) {
        warn(true, &|| warning.clone());
    }
    for loss in &read.losses {
        warn(true, &|| format!("{}.", loss.trim_end_matches('.')));
    }
    warn(!forecast.events.gaps.is_empty(), &|| {
        "The forecast keeps each gap at its length, and only its range allows for the traffic lost there.".into()
    });
    let unmatched = read.estate.unmatched(&forecast.applications);
    warn(!unmatched.is_empty() && read.options().filter.is_empty(), &|| {
        format!(
            "No connection matches the estate file's {}, which therefore has no verdict. \
             `sqlhop estate` shows what the capture holds.",
            listed(unmatched.iter().map(String::as_str))
        )
    });
    let whose = |concerns: &dyn Fn(&Application) -> bool| whose(&forecast.applications, concerns);
    let width = |each: &Application| {
        let links = each.times.runs.iter().chain([&each.times.focus]);
        let unsettled = links.filter(|time| time.disagreement > WIDE);
        let widths =
            unsettled.map(|time| time.high_s / time.low_s).filter(|width| width.is_finite());
        widths.filter(|_| each.unsure_steps > 0).fold(1.0, f64::max)
    };
    let widest = forecast.applications.iter().map(width).fold(1.0, f64::max);
    warn(widest > WIDE, &|| {
        format!(
            "{}The recording does not settle which requests wait for which, so the range's high end is \
             {} its low end. If you know, say it with --threads; or record the same work under a few \
             ms and give --calibrate.",
            whose(&|each| width(each) > WIDE),
            times(widest)
        )
    });
    let was_full = |each: &Application| {
        each.interactive && each.model.checkouts_queued as f64 > each.actions as f64 * QUEUED_SHARE
    };
    warn(forecast.applications.iter().any(was_full), &|| {
        whose(&was_full)
            + "The pool was already full during the recording, and a wait for a connection never \
               reaches the wire. Pages took longer, and arrived faster, than they seem to here. \
               Record again with no delay, or with a larger pool."
    });
    let has_few = |each: &Application| each.interactive && each.actions < FEW_PAGES;
    warn(forecast.applications.iter().any(has_few), &|| {
        whose(&has_few)
            + "With so few pages, p95 is the slowest one. If that is a cold first page, leave it \
               out with --from; otherwise record for longer."
    });
    warn(forecast.events.is_a_sweep() && forecast.calibration.is_none(), &|| {
        "The sweep saw too few requests under two of its delays to check the forecast. Record for \
         longer, or give a shorter --every."
            .into()
    });
    warn(read.question.load.is_some() && forecast.concurrency.on_demand == 0, &|| {
        "--load changes nothing here: it brings users and arrivals sooner, and none were found. If \
         the work does arrive by itself, give --threads arrivals."
            .into()
    });
    warn(coverage.times_only_connections > 0, &|| {
        let clients: Vec<&str> =
            coverage.times_only.iter().take(4).map(|client| client.as_str()).collect();
        format!(
            "{}Times only for {} (from {}{}): {} stayed encrypted, so their statements, rows, errors, \
             commits and loops are not seen. Record through the proxy with --tls inspect to see them.",
            whose(&|each| each.coverage.times_only_connections > 0),
            counted(coverage.times_only_connections, "connection"),
            clients.join(", "),
            if coverage.times_only_connections > clients.len() as u64 { " and others" } else { "" },
            counted(coverage.times_only_requests, "request"),
        )
    });
    warn(coverage.times_only_connections > 0 && coverage.mars_connections > 0, &|| {
        whose(&|each| each.coverage.times_only_connections.min(each.coverage.mars_connections) > 0)
            + "Under encrypted MARS an acknowledgement looks like a request, so the count of requests is too high."
    });
    warn(coverage.undecoded_requests > 0, &|| {
        format!(
            "{}{} could not be decoded to the end. The times are right; rows and errors may be more than shown.",
            whose(&|each| each.coverage.undecoded_requests > 0),
            counted(coverage.undecoded_requests, "request")
        )
    });
    let textless = forecast.summary.patterns.iter().filter(|it| it.was_prepared_unseen());
    let textless: u64 = textless.map(|pattern| pattern.count).sum();
    warn(textless > 0, &|| {
        format!(
            "{} ran statements that were prepared before the recording began, so they have a \
             handle and no text, and get no specific advice. Start recording before the application \
             connects, or make it reconnect while you record.",
            counted(textless, "call")
        )
    });
    let inexact: u64 = traces.iter().map(|trace| trace.inexact_requests).sum();
    warn(coverage.truncated_requests > inexact || forecast.events.missing_bytes > 0, &|| {
        format!(
            "{}{} not stored whole, and the packets lacked {}. Statements may be cut short; capture whole packets to see them.",
            whose(&|each| each.coverage.truncated_requests > 0),
            counted(coverage.truncated_requests, "request"),
            text::bytes(forecast.events.missing_bytes)
        )
    });
    warn(coverage.unfinished_requests > 0, &|| {
        format!(
            "{}No whole response was seen for {}, so that time is a lower bound.",
            whose(&|each| each.coverage.unfinished_requests > 0),
            counted(coverage.unfinished_requests, "request")
        )
    });
    warn(coverage.responses_without_request > 0, &|| {
        format!(
            "{}No request was seen for {}; capture both directions.",
            whose(&|each| each.coverage.responses_without_request > 0),
            counted(coverage.responses_without_request, "response")
        )
    });
    // Nearly all of a trace's are, and its own notes say whether it has logins.
    warn(coverage.midway_connections > 0 && traces.is_empty(), &|| {
        format!(
            "{}{} opened before the recording began, so their logins are not counted.",
            whose(&|each| each.coverage.midway_connections > 0),
            counted(coverage.midway_connections, "connection")
        )
    });
    let asked = read.question.links.last().cloned().unwrap_or_default();
    if let Some(floor) = totals.floor.unexplained().filter(|_| asked.baseline_rtt.is_none()) {
        warn(true, &|| {
            format!(
                "No request, however small, was answered in under {}, which is far above the measured \
                 RTT. If the server was reached through a tunnel (SSH, a cloud SQL proxy), that is \
                 the network's time and not the server's: give --baseline-rtt {:.1}ms.",
                duration(seconds(floor)),
                (seconds(floor) * 1e4).floor() / 10.0
            )
        });
    }
    warn(asked.outage.is_some_and(|lasts| lasts > 0), &|| {
        "A forecast leaves the outage out: only the application can show how it comes back. Run it \
         through `sqlhop proxy --outage`."
            .into()
    });
    let total_rtt = matches!(asked.rtt, Some(Delay::Total(_)));
    warn(total_rtt && asked.baseline_rtt.is_none() && coverage.unmeasured_connections > 0, &|| {
        format!(
            "{}Today's RTT was not measured on {}, so the whole hop is added there; give --baseline-rtt.",
            whose(&|each| each.coverage.unmeasured_connections > 0),
            counted(coverage.unmeasured_connections, "connection")
        )
    });
    let total_commit = matches!(asked.commit_latency, Some(Delay::Total(_)));
    warn(total_commit && forecast.flush_s.is_none() && totals.commits > 0, &|| {
        "No explicit commit shows today's log flush, so the hop's whole commit latency is added; give --baseline-commit-latency.".into()
    });
    warn(
        focus.commit_latency_ms > 0.0 && totals.possible_commits + coverage.times_only_requests > 0,
        &|| {
            format!(
                "{}Procedures, loops or encrypted calls may hide commits. The high end of the range counts {}: one for each write that their replies count. Under NOCOUNT there may be more.",
                whose(&|each| each.possible_commits + each.coverage.times_only_requests > 0),
                counted(totals.possible_commits.max(coverage.times_only_requests), "commit")
            )
        },
    );
    let kept = &forecast.events.timekeeping;
    let late = kept.late as f64 > kept.asked as f64 * LATE
        && kept.late > kept.deliveries.saturating_mul(LATE_ANYWAY);
    warn(late, &|| {
        let each = |sum: u64| duration(seconds(sum) / kept.deliveries.max(1) as f64);
        format!(
            "The machine could not keep time while recording: a delay of {} took {}. The recorded \
             times are too long by that; give the proxy a free core.",
            each(kept.asked),
            each(kept.asked.saturating_add(kept.late))
        )
    });
    warn(forecast.summary.patterns_truncated, &|| {
        "There were too many distinct statements to keep: light ones were dropped, so the patterns' figures are lower bounds.".into()
    });
    all.extend(queueing::linked_servers(forecast));
    all
}

/// What a warning begins with to name the applications that it `concerns`, if there are several.
fn whose(applications: &[Application], concerns: &dyn Fn(&Application) -> bool) -> String {
    let names = applications.iter().filter(|each| concerns(each));
    match listed(names.map(|each| application_name(&each.name))) {
        names if names.is_empty() || applications.len() < 2 => String::new(),
        names => format!("{names}: "),
    }
}

fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let first: Vec<String> = names.by_ref().take(NAMED).map(|name| text::fit(name, 40)).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {} more", first.join(", "), count(more as u64)),
    }
}

pub fn assumptions(read: &Read) -> Vec<String> {
    let (forecast, question) = (&read.forecast, &read.question);
    let focus = &forecast.focus;
    let mut all = Vec::new();
    let asked = question.links.last().cloned().unwrap_or_default();
    all.push(format!(
        "Today's path takes {} a round trip ({}), so {} in all with the link.",
        millis(focus.baseline_rtt_ms),
        match asked.baseline_rtt {
            Some(_) => "as given",
            None if forecast.coverage.unmeasured_connections > 0 =>
                "not measured on every connection",
            None => "measured",
        },
        millis(focus.total_rtt_ms)
    ));
    let link = focus.link;
    let shape = [
        link.bandwidth.map(units::write_bandwidth),
        link.window.map(|window| format!("a window of {}", units::write_size(window))),
        (link.jitter > 0).then(|| format!("jitter of {}", units::write_delay(link.jitter))),
        (!link.slow_start).then(|| "no slow start".into()),
        (focus.commit_latency_ms != 0.0)
            .then(|| format!("{} more to a commit", millis(focus.commit_latency_ms))),
    ];
    let shape: Vec<String> = shape.into_iter().flatten().chain(figures::roughness(&link)).collect();
    if !shape.is_empty() {
        all.push(format!("The link also has {}.", shape.join(", ")));
    }
    let delayed =
        forecast.events.links.iter().map(|change| change.link.rtt).max().filter(|&rtt| rtt > 0);
    if let (Some(rtt), false) = (delayed, focus.as_recorded) {
        let up_to = if forecast.events.links.len() > read.headers.len() { "up to " } else { "" };
        all.push(format!(
            "It was recorded with {up_to}{} added. That is taken out first. \"Today\" is without it; other slowdowns compare with the recording.",
            units::write_delay(rtt)
        ));
    }
    if forecast.proxy_s > forecast.action_s * PROXY_SHARE {
        all.push(format!(
            "The proxy itself took {} a round trip, {:.0}% of the recorded time. An added RTT takes \
             its place, so against a run with no proxy the slowdown is larger.",
            millis(forecast.proxy_s * 1e3 / forecast.round_trips.max(1) as f64),
            100.0 * forecast.proxy_s / forecast.action_s
        ));
    }
    if forecast.summary.totals.commits > 0 {
        all.push(match (forecast.flush_s, asked.baseline_commit_latency) {
            (Some(flush), _) if forecast.flush_is_measured => format!("Today's log flush takes {}, by the server's own statistics.", duration(flush)),
            (Some(flush), Some(_)) => format!("Today's log flush takes {} (as given).", duration(flush)),
            (Some(flush), None) => format!("Today's log flush takes about {}, from explicit commits.", duration(flush)),
            (None, _) => "Today's log flush is unknown: no explicit commit shows it. Give --baseline-commit-latency.".into(),
        });
    }
    let speeds = [
        ("server", question.server_speed.or(asked.server_speed)),
        ("client", question.client_speed),
    ];
    all.extend(speeds.iter().filter_map(|(who, speed)| {
        Some(format!("The {who} runs at {} today's speed.", times((*speed)?)))
    }));
    if let Some(size) = question.packet_size {
        all.push(format!("Packets of {size} bytes change the headers and MARS's window; the work per packet is not modelled."));
    }
    for assumption in read.server_side.traces.iter().flat_map(trace::assumptions) {
        if !all.contains(&assumption) {
            all.push(assumption);
        }
    }
    if read.headers.iter().any(|header| header.origin == Origin::Import) {
        all.push("It comes from packets seen at one point, so a slow reader cannot always be told from a slow server.".into());
    }
    all.extend(queueing::assumptions(forecast, question.load));
    all.extend(forecast.calibration.as_ref().and_then(calibration::assumption));
    all.push(match link.loss.is_some() {
        true => "Left out: a different query plan.".into(),
        false => "Left out: packet loss, and a different query plan.".into(),
    });
    all
}
