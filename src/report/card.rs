//! One application's part of a report, and its verdict in words. They hold users' text as it came.

use std::collections::HashMap;

use sqlhop_capture::record::Text;
use sqlhop_forecast::advice::{DriverTrips, Fix, Loop, Needs, Written};
use sqlhop_forecast::estate::{
    Check, DEFAULT_GROWTH, Decision, Distrust, Judgement, Outlook, Target, UNNOTICED_S,
};
use sqlhop_forecast::forecast::{Allowance, Application, Doubt, Estimate, Measure, Rate};

use super::figures::{application_name, plus, range, times};
use super::model::Report;
use super::names::shown_name;
use super::queueing;
use crate::text::{self, counted, duration};

pub struct Card<'a> {
    name: String,
    pub application: &'a Application,
    pub judged: &'a Judgement,
    pub fixes: Vec<&'a Fix>,
    /// The fixes that it would make for another application.
    owed: Vec<&'a Fix>,
    pub loops: Vec<&'a Loop>,
    pub overhead: Vec<&'a DriverTrips>,
    pub written: Vec<&'a Written>,
    /// It has been recorded under a delay, so doing that would settle nothing.
    pub(super) was_delayed: bool,
}

impl Report {
    /// The applications of the scorecard, the worst verdict first and then the busiest.
    pub fn cards(&self) -> Vec<Card<'_>> {
        let mut cards = self.cards_with_background();
        cards.retain(|card| !card.judged.background);
        cards
    }

    /// Whether the scorecard has only one application.
    pub fn is_about_one(&self) -> bool {
        self.applications.iter().filter(|each| !each.judgement.background).count() == 1
    }

    /// All that sent a request, in the same order.
    pub(super) fn cards_with_background(&self) -> Vec<Card<'_>> {
        let mut cards = self.all_cards();
        cards.retain(|card| card.application.requests > 0);
        cards.sort_by_key(|card| card.judged.focus.decision);
        cards
    }

    /// In the order of `applications`.
    pub(super) fn all_cards(&self) -> Vec<Card<'_>> {
        let mut fixes = by_application(&self.fixes, |each| &each.saves_for);
        let mut loops = by_application(&self.loops, |each| &each.application);
        let mut overhead = by_application(&self.driver_trips, |each| &each.application);
        let mut written = by_application(&self.frameworks, |each| &each.application);
        let cards = self.applications.iter().map(|each| {
            let name = &each.application.name;
            Card {
                name: shown_name(&each.application),
                application: &each.application,
                judged: &each.judgement,
                fixes: fixes.remove(name).unwrap_or_default(),
                owed: (self.fixes.iter())
                    .filter(|fix| fix.application == *name && fix.saves_for != *name)
                    .collect(),
                loops: loops.remove(name).unwrap_or_default(),
                overhead: overhead.remove(name).unwrap_or_default(),
                written: written.remove(name).unwrap_or_default(),
                was_delayed: self.about.calibration.is_some() || self.about.hop_cost.is_some(),
            }
        });
        cards.collect()
    }
}

fn by_application<T>(all: &[T], name: fn(&T) -> &Text) -> HashMap<&Text, Vec<&T>> {
    let mut lists = HashMap::<_, Vec<_>>::new();
    all.iter().for_each(|each| lists.entry(name(each)).or_default().push(each));
    lists
}

pub fn decision(decision: Decision) -> &'static str {
    match decision {
        Decision::Move => "fast enough",
        Decision::FixFirst => "fix first",
        Decision::KeepClose => "keep next to the database",
        Decision::Unsure => "cannot tell",
    }
}

/// For a narrow column.
pub fn short_decision(of: Decision) -> &'static str {
    if of == Decision::KeepClose { "keep close" } else { decision(of) }
}

/// For JSON and CSV, whose readers are programs that know these words.
pub(super) fn stored_decision(of: Decision) -> &'static str {
    if of == Decision::Move { "move" } else { decision(of) }
}

/// The range, for a cell of a table.
pub fn time_range(estimate: Estimate) -> String {
    if estimate.overloaded { "-".into() } else { spread(estimate) }
}

/// For a cell of a table.
pub fn time(estimate: Estimate) -> String {
    if estimate.overloaded { "fails".into() } else { duration(estimate.likely_s) }
}

pub fn measure(measure: Measure) -> &'static str {
    match measure {
        Measure::PageP95 => "page p95",
        Measure::Job => "job",
        Measure::ActiveTime => "busy time",
    }
}

/// With a star if it is the default.
pub fn target(check: &Check) -> String {
    duration(check.target_s) + if check.target_given { "" } else { "*" }
}

/// The time with the fixes, where any are needed.
pub fn fixed(check: &Check) -> String {
    check.fixed.filter(|_| check.decision != Decision::Move).map_or("-".into(), time)
}

pub(super) fn with_reason(of: Decision, reason: &str) -> String {
    if reason.is_empty() { decision(of).into() } else { format!("{}: {reason}", decision(of)) }
}

/// `2 settings and 1 code change`.
pub(super) fn changes(needs: impl Iterator<Item = Needs> + Clone) -> String {
    let nouns =
        [(Needs::Setting, "setting"), (Needs::Code, "code change"), (Needs::Rewrite, "rewrite")];
    let counts = nouns.into_iter().filter_map(|(wanted, noun)| {
        let count = needs.clone().filter(|&each| each == wanted).count() as u64;
        (count > 0).then(|| counted(count, noun))
    });
    counts.collect::<Vec<_>>().join(" and ")
}

impl Card<'_> {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What `check` is a time of.
    pub fn what(&self, check: &Check) -> &'static str {
        match check.page_kind {
            Some(_) if self.application.interactive => "page mean",
            Some(_) => "mean",
            None => measure(self.judged.measure),
        }
    }

    /// The same, with the name of a kind of page.
    pub fn what_in_full(&self, check: &Check) -> String {
        self.page_name(check).map_or(self.what(check).into(), |name| format!("mean of {name}"))
    }

    /// The figures that decide: `page p95 496 ms`, `fixed 67.0 ms` and `target 186 ms`.
    pub fn against_target(&self, at: &Outlook) -> Vec<String> {
        let check = &at.decided_by;
        let fixed = check.fixed.filter(|_| at.decision != Decision::Move);
        let figures = [
            Some(format!("{} {}", self.what(check), time(check.moved))),
            fixed.map(|fixed| format!("fixed {}", time(fixed))),
            Some(format!("target {}", target(check))),
        ];
        figures.into_iter().flatten().collect()
    }

    pub fn verdict(&self, at: &Outlook) -> String {
        match self.reason(at) {
            reason if reason.starts_with("except ") => {
                format!("{}, {reason}", decision(at.decision))
            }
            reason => with_reason(at.decision, &reason),
        }
    }

    /// The figures of the kind of page that decides, if one does.
    pub fn deciding_times(&self, at: &Outlook) -> Option<String> {
        let check = Some(&at.decided_by).filter(|check| !check.moved.overloaded)?;
        let fixed = check.fixed.filter(|fixed| at.decision != Decision::Move && !fixed.overloaded);
        let fixed =
            fixed.map(|fixed| format!(", or {} once fixed", time(fixed))).unwrap_or_default();
        Some(format!(
            "On average {} goes from {} to {} (range {}){fixed}, against a target of {}.",
            self.page_name(check)?,
            duration(check.today_s),
            time(check.moved),
            spread(check.moved),
            duration(check.target_s),
        ))
    }

    /// Its time today and over a link.
    pub fn times(&self, at: &Outlook) -> String {
        let (today, link) = (duration(self.judged.today_s), plus(at.rtt_ms));
        let today = match self.judged.measure {
            Measure::PageP95 => format!("95% of its pages take up to {today} today"),
            Measure::Job => format!("It takes {today} today"),
            Measure::ActiveTime => format!("It is mostly idle. Its work takes {today} today"),
        };
        if at.moved.overloaded {
            return format!("{today}. At {link} it cannot keep up.");
        }
        let slowdown = (self.judged.today_s > 0.0)
            .then(|| format!("{}; ", times(at.moved.likely_s / self.judged.today_s)));
        let (moved, slowdown) = (duration(at.moved.likely_s), slowdown.unwrap_or_default());
        format!("{today}, and {moved} at {link} ({slowdown}range {}).", spread(at.moved))
    }

    /// How much several workers get done, over the link that is diagnosed.
    pub fn rate(&self) -> Option<String> {
        let Application { rate, model, interactive, .. } = self.application;
        let workers = model.source()?.count();
        let Rate { today_per_s, moved_per_s } = rate.filter(|_| !interactive && workers > 1)?;
        let [today, moved] = [today_per_s, moved_per_s]
            .map(|rate| if rate < 100.0 { format!("{rate:.1}") } else { text::count(rate as u64) });
        let link = plus(self.judged.focus.rtt_ms);
        Some(format!(
            "Its {workers} workers finish {today} transactions or rounds a second today, and \
             {moved} at {link}."
        ))
    }

    /// The words before a time of its own.
    pub fn subject(&self) -> &'static str {
        match self.judged.measure {
            Measure::PageP95 => "95% of its pages take up to",
            Measure::Job => "it takes",
            Measure::ActiveTime => "its work takes",
        }
    }

    /// What its fixes bring that time to.
    pub fn with_fixes(&self, at: &Outlook) -> Option<String> {
        let fixes = match at.needs.len() {
            1 => "its fix".into(),
            n => format!("its {n} fixes"),
        };
        let subject = self.subject();
        let bound = if at.is_best_case { " at best" } else { "" };
        at.fixed.map(|fixed| match fixed.overloaded {
            true => format!("With {fixes} it still cannot keep up."),
            false => format!(
                "With {fixes}, {subject} {}{bound} (range {}).",
                duration(fixed.likely_s),
                spread(fixed)
            ),
        })
    }

    /// Its target, and how much round trip that leaves if the forecast has a curve.
    pub fn room(&self) -> String {
        let Judgement { today_s, target_s, target_given, .. } = *self.judged;
        let default = match target_s - today_s {
            _ if target_given => String::new(),
            more if more > today_s * DEFAULT_GROWTH * 1.001 => {
                format!(" by default (today plus {})", duration(more))
            }
            _ => format!(" by default (today plus {:.0}%)", DEFAULT_GROWTH * 100.0),
        };
        let room = match self.judged.allowance() {
            _ if !self.judged.code => self.bears(),
            None => String::new(),
            Some(Allowance::Nothing) => " As it is, it may miss that with no added delay.".into(),
            Some(Allowance::Millis(ms) | Allowance::AtLeast(ms)) => {
                format!(" As it is, it meets that up to {}.", at_most(ms))
            }
        };
        let each_kind = "Each common kind of page may take";
        let percent = |growth: f64| (growth * 1e4).round() / 100.0;
        match self.judged.target {
            Some(Target::Growth(growth)) if self.application.interactive => {
                format!("{each_kind} {}% longer than today.{room}", percent(growth))
            }
            None if self.application.interactive => format!(
                "By default, {} {}% longer than today, or {} if that is more.{room}",
                each_kind.to_lowercase(),
                percent(DEFAULT_GROWTH),
                duration(UNNOTICED_S)
            ),
            _ => format!("Its target is {}{default}.{room}", duration(target_s)),
        }
    }

    /// How far bought software may be from its database.
    fn bears(&self) -> String {
        let lead = " Its code cannot be changed, and with what an operator can change";
        match self.judged.bears.and_then(|bears| Some((bears.max_rtt_ms?, bears.or_more))) {
            Some((ms, true)) => format!("{lead} it bears an RTT of {} or more.", at_most(ms)),
            Some((ms, false)) => format!("{lead} it bears an RTT of up to {}.", at_most(ms)),
            None => format!("{lead} it may miss that with no added delay."),
        }
    }

    /// What holds at the link that is diagnosed, besides its times.
    pub fn remarks(&self) -> Vec<String> {
        let (application, focus) = (self.application, &self.judged.focus);
        let medians = application.recorded_action_latency.zip(application.action_latency);
        let medians = medians.filter(|_| !focus.moved.overloaded).map(|(today, moved)| {
            let [today, moved] = [today.p50_s, moved.p50_s].map(duration);
            format!("The typical page goes from {today} to {moved}.")
        });
        let limits = queueing::limits(application).into_iter().chain(self.for_others());
        medians.into_iter().chain(limits).chain(self.next_step()).collect()
    }

    /// The changes that it would make for the sake of those who wait for its locks.
    fn for_others(&self) -> impl Iterator<Item = String> {
        self.owed.iter().map(|fix| {
            let waiter = text::fit(application_name(&fix.saves_for), 40);
            format!("{waiter} waits for its locks, and needs a fix here: {}.", fix.remedy)
        })
    }

    /// All that is said of it at the link that is diagnosed.
    pub fn summary(&self) -> Vec<String> {
        let focus = &self.judged.focus;
        let times = [
            Some(self.times(focus)),
            self.with_fixes(focus),
            self.deciding_times(focus),
            Some(self.room()),
        ];
        times.into_iter().flatten().chain(self.remarks()).collect()
    }

    /// Whether a short report should go beyond its row of the scorecard.
    pub fn has_more_to_say(&self) -> bool {
        let focus = &self.judged.focus;
        focus.decision != Decision::Move || !self.slow_pages(focus).is_empty()
    }

    /// How to settle a doubt, or how few of the fixes will do.
    pub fn next_step(&self) -> Option<String> {
        let focus = &self.judged.focus;
        let record = format!(
            "record it through `sqlhop proxy --rtt {}ms`, and give that capture to --calibrate",
            (focus.rtt_ms.abs() * 10.0).round() / 10.0
        );
        let how = match focus.decision {
            Decision::Unsure if let Some(distrust) = focus.distrust => match distrust {
                Distrust::Refuted => {
                    "record the same work both ways again, on a server that nothing else is using"
                }
                Distrust::JobFailed => "record a run that succeeds",
                Distrust::LacksStart => "trace it from its start",
            }
            .into(),
            Decision::Unsure
                if focus.decided_by.moved.meets(focus.decided_by.target_s).is_some() =>
            {
                return Some(
                    "To settle whether the fixes are enough, make them and record it again.".into(),
                );
            }
            Decision::Unsure if focus.decided_by.moved.high_s <= focus.decided_by.target_s => {
                match focus.moved.doubt? {
                    Doubt::Deadlocks => format!("{record}; watch for error 1205"),
                    Doubt::LinkedServer => {
                        "move the linked server too, or record its traffic".into()
                    }
                    Doubt::Cores => "give --server-cores".into(),
                }
            }
            Decision::Unsure if focus.pool_size_matters => format!("give --pool-size, or {record}"),
            Decision::Unsure if self.was_delayed => "record for longer, or set --target".into(),
            Decision::Unsure => record,
            _ => {
                let needed = focus.fixes_needed.filter(|&needed| needed < self.fixes.len());
                return needed.map(|needed| match needed {
                    1 => "The first fix is enough to meet the target.".into(),
                    n => format!("The first {n} fixes are enough to meet the target."),
                });
            }
        };
        Some(format!("To settle it, {how}."))
    }

    /// Whose it is, and how it was recognised.
    pub fn identity(&self) -> String {
        let application = self.application;
        let owner = self.judged.owner.as_ref().map(|owner| format!("Owner: {owner}."));
        let mut facts = counted(application.requests, "request");
        if application.interactive {
            facts += &format!(" in {}", counted(application.actions, "page"));
        }
        facts += &format!(" on {}", counted(application.connections, "connection"));
        if !application.driver.is_empty() {
            facts += &format!(", through {}", application.driver);
        }
        let given = &application.name_in_login;
        let origin = match &application.told_apart_by {
            Some(_) => Some(format!(
                "It shares the name \"{given}\" with another application, and behaves differently."
            )),
            None => (*given != application.name && !given.is_empty())
                .then(|| format!("It connects as \"{given}\".")),
        };
        owner.into_iter().chain([facts + "."]).chain(origin).collect::<Vec<_>>().join(" ")
    }
}

/// An added round trip that is a limit, so it is rounded down.
pub(super) fn at_most(ms: f64) -> String {
    let grain = if ms < 1.0 { 100.0 } else { 10.0 };
    plus((ms * grain).floor() / grain)
}

pub(super) fn spread(estimate: Estimate) -> String {
    range(estimate.low_s, estimate.high_s)
}
