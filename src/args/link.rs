//! The flags that describe a link.

use sqlhop_capture::record::Nanos;
use sqlhop_link::{AskedLink, Delay, Hop, Limit, units};

use crate::exit;

#[derive(clap::Args, Clone, Debug, Default)]
pub struct LinkArgs {
    /// Round-trip time to add to the real path: 250us, 5ms, 0. report and replay take a list
    #[arg(long, help_heading = "Link", value_name = "TIME", value_delimiter = ',', allow_hyphen_values = true, value_parser = units::delay)]
    rtt: Vec<Nanos>,

    /// How much the round-trip time varies: 1ms
    #[arg(long, help_heading = "Link", value_name = "TIME", allow_hyphen_values = true, value_parser = units::delay)]
    jitter: Option<Nanos>,

    /// Each direction's capacity, shared by all connections: 100mbit, 1gbit, unlimited
    #[arg(long, help_heading = "Link", value_name = "RATE", value_parser = Limit::bandwidth)]
    bandwidth: Option<Limit>,

    /// Bytes in flight per connection: 180kB, 4MiB, unlimited
    #[arg(long, help_heading = "Link", value_name = "SIZE", value_parser = Limit::window)]
    window: Option<Limit>,

    /// Give new connections their whole window at once
    #[arg(long, help_heading = "Link")]
    no_slow_start: bool,

    /// Time to add to each commit, on top of the real log: 5ms
    #[arg(long, help_heading = "Link", value_name = "TIME", allow_hyphen_values = true, value_parser = units::delay)]
    commit_latency: Option<Nanos>,

    /// A preset from `sqlhop hops`, or a TOML file. Its RTT and commit latency are totals: the
    /// baseline is taken off them. Repeat it to join a network and a log disk. Flags override it
    #[arg(long, help_heading = "Link", value_name = "NAME|FILE")]
    hop: Vec<String>,

    /// Seed for the jitter
    #[arg(long, help_heading = "Link", value_name = "N")]
    seed: Option<u64>,

    /// Today's round-trip time, in place of the measured one
    #[arg(long, help_heading = "Link", value_name = "TIME", allow_hyphen_values = true, value_parser = units::delay)]
    baseline_rtt: Option<Nanos>,

    /// Today's commit latency, in place of the estimated one
    #[arg(long, help_heading = "Link", value_name = "TIME", allow_hyphen_values = true, value_parser = units::delay)]
    baseline_commit_latency: Option<Nanos>,
}

impl LinkArgs {
    /// The link of a command that runs only one.
    pub fn one(&self) -> anyhow::Result<AskedLink> {
        if self.rtt.len() > 1 {
            return Err(exit::usage(
                "this command takes one --rtt, such as 5ms or 0.5ms; report and replay take a list",
            ));
        }
        Ok(self.list()?.pop().unwrap_or_default())
    }

    /// A link for each `--rtt`, in their order. Without that flag there is one, which may be empty.
    pub fn list(&self) -> anyhow::Result<Vec<AskedLink>> {
        let flags = AskedLink {
            jitter: self.jitter,
            bandwidth: self.bandwidth,
            window: self.window,
            slow_start: self.no_slow_start.then_some(false),
            commit_latency: self.commit_latency.map(Delay::Added),
            seed: self.seed,
            baseline_rtt: self.baseline_rtt,
            baseline_commit_latency: self.baseline_commit_latency,
            ..AskedLink::default()
        };
        let link = flags.or(self.hops()?);
        if self.rtt.is_empty() {
            return Ok(vec![link]);
        }
        let at = |&rtt| AskedLink { rtt: Some(Delay::Added(rtt)), ..link.clone() };
        Ok(self.rtt.iter().map(at).collect())
    }

    /// What `--hop` may have read.
    pub fn files(&self) -> impl Iterator<Item = std::path::PathBuf> {
        self.hop.iter().map(Into::into)
    }

    fn hops(&self) -> anyhow::Result<AskedLink> {
        self.hop.iter().try_fold(AskedLink::default(), |joined, name| {
            let next = Hop::find(name).map_err(|error| exit::usage(error.to_string()))?.link;
            let shared = [
                ("RTT", joined.rtt.and(next.rtt).is_some()),
                ("commit latency", joined.commit_latency.and(next.commit_latency).is_some()),
                ("bandwidth", joined.bandwidth.and(next.bandwidth).is_some()),
                ("window", joined.window.and(next.window).is_some()),
            ];
            match shared.iter().find(|figure| figure.1) {
                Some((figure, _)) => Err(exit::usage(format!(
                    "the hops {} and {name} both set the {figure}; run once with each",
                    joined.hop.unwrap_or_default()
                ))),
                None => Ok(joined.or(next)),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        link: LinkArgs,
    }

    fn args(line: &str) -> LinkArgs {
        Command::parse_from(format!("x {line}").split_whitespace()).link
    }

    #[test]
    fn flags_are_added_and_override_a_hops_totals() {
        let hops = "--hop expressroute-191km --hop sqldb-general-purpose";
        let joined = args(hops).one().unwrap();
        assert_eq!(joined.rtt, Some(Delay::Total(5_000_000)));
        assert_eq!(joined.commit_latency, Some(Delay::Total(6_000_000)));

        let links = args(&format!("{hops} --rtt 0,2ms --window unlimited")).list().unwrap();
        let rtts: Vec<_> = links.iter().map(|link| link.rtt).collect();
        assert_eq!(rtts, [Some(Delay::Added(0)), Some(Delay::Added(2_000_000))]);
        assert_eq!(links[1].window, Some(Limit(None)));
        assert_eq!(links[1].commit_latency, joined.commit_latency);
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        assert!(args("").one().unwrap().is_empty());
        assert!(args("--rtt 0,5ms").one().is_err());
        assert!(args("--hop vpn --hop azure-zones").one().is_err());
        assert!(Command::try_parse_from(["x", "--rtt", "5"]).is_err());
    }
}
