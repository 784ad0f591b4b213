//! The dialect, against real Nomad's answers, and daylight saving.

use proptest::prelude::*;

use super::*;

fn timetable(crons: &[&str], zone: &str) -> Timetable {
    Timetable { crons: crons.iter().map(|&cron| cron.into()).collect(), time_zone: zone.into() }
}

fn launches(timetable: &Timetable, after: &str, count: usize) -> Vec<String> {
    let after = after.parse::<jiff::Timestamp>().unwrap().as_second() * NANOSECONDS_PER_SECOND;
    let first = timetable.next_after(Timestamp(after));
    let all = std::iter::successors(first, |last| timetable.next_after(*last)).take(count);
    all.map(|at| jiff::Timestamp::from_second(at.second()).unwrap().to_string()).collect()
}

#[test]
fn the_next_launch_is_the_one_that_nomad_plans() {
    for (cron, expected) in [
        ("0 0 * * *", "2027-01-01T00:00:00Z"),
        ("0 0 * * * *", "2027-01-01T00:00:00Z"),
        ("0 0 1 1 * 2030", "2030-01-01T00:00:00Z"),
        ("5 4 3 2 1 * 2030", "2030-01-02T03:04:05Z"),
        ("0 0 1 1 * */4", "2030-01-01T00:00:00Z"),
        ("0 0 1 */5 *", "2027-01-01T00:00:00Z"),
        ("0 0 * * 7", "2027-01-03T00:00:00Z"),
        ("0 0 * * 5-7", "2027-01-01T00:00:00Z"),
        ("0 0 * * monday", "2027-01-04T00:00:00Z"),
        ("0 0 1 march *", "2027-03-01T00:00:00Z"),
        ("0 0 L * *", "2027-01-31T00:00:00Z"),
        ("0 0 LW * *", "2027-01-29T00:00:00Z"),
        ("0 0 2W * *", "2027-01-01T00:00:00Z"),
        ("0 0 * * 5L", "2027-01-29T00:00:00Z"),
        ("0 0 * * 5#3", "2027-01-15T00:00:00Z"),
        ("0 0 13 * 2", "2027-01-05T00:00:00Z"),
        ("0 0 */10 * 2", "2027-01-01T00:00:00Z"),
        ("0 0 ? * 2", "2027-01-05T00:00:00Z"),
        ("? * * * *", "2026-12-31T06:02:00Z"),
        ("10/20 * * * *", "2026-12-31T06:10:00Z"),
        ("00 07 * * *", "2026-12-31T07:00:00Z"),
        ("@hourly", "2026-12-31T07:00:00Z"),
        ("@weekly", "2027-01-03T00:00:00Z"),
        ("0 0 1 1 * 2020", ""),
        ("0 0 30 2 *", ""),
    ] {
        assert_eq!(Timetable::check_cron(cron), Ok(()), "{cron}");
        let next = launches(&timetable(&[cron], "UTC"), "2026-12-31T06:01:03Z", 1);
        assert_eq!(next.concat(), expected, "{cron}");
    }
}

#[test]
fn what_nomad_refuses_is_refused() {
    for cron in ["*/5 * * *", "0 0 1 1 * 2100", "@midnight", "@DAILY", "@every 5m", "0 0 * * +1"] {
        assert!(Timetable::check_cron(cron).is_err(), "{cron}");
    }
}

/// Nomad accepts these, and then never launches, ignores a field, or goes by its own host.
#[test]
fn what_can_only_be_a_mistake_is_refused() {
    for cron in ["0 22-2 * * *", "0 0 * * 5-1", "0 0 0 * * * * x"] {
        assert!(Timetable::check_cron(cron).is_err(), "{cron}");
    }
    for zone in ["Local", "Etc/Unknown", "../UTC"] {
        assert_eq!(Timetable::check_zone(zone), Err(BadTimetable::Zone));
    }
}

#[test]
fn the_hour_that_clocks_leap_over_is_skipped() {
    let nightly = timetable(&["30 2 * * *"], "America/New_York");
    let expected = ["2027-03-13T07:30:00Z", "2027-03-15T06:30:00Z"];
    assert_eq!(launches(&nightly, "2027-03-13T00:00:00Z", 2), expected);
}

#[test]
fn the_hour_that_clocks_repeat_runs_twice() {
    let nightly = timetable(&["30 1 * * *"], "America/New_York");
    let expected = ["2027-11-07T05:30:00Z", "2027-11-07T06:30:00Z", "2027-11-08T06:30:00Z"];
    assert_eq!(launches(&nightly, "2027-11-07T00:00:00Z", 3), expected);
}

#[test]
fn expressions_that_coincide_launch_once() {
    let both = timetable(&["0 */2 * * *", "0 */3 * * *"], "UTC");
    let hours = launches(&both, "2027-01-01T02:00:00Z", 4);
    assert_eq!(hours.iter().map(|at| &at[11..13]).collect::<Vec<_>>(), ["03", "04", "06", "08"]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn any_text_is_refused_or_moves_forward(cron in r"(([*?LW#/,é-]|[0-9]{1,2}|\*|\*){1,2} ){5,7}") {
        let now = Timestamp(1_800_000_000 * NANOSECONDS_PER_SECOND + 1);
        prop_assert!(timetable(&[&cron], "UTC").next_after(now).is_none_or(|next| next > now));
    }

    /// The oracle reads the zone's clock at every quarter of an hour, around its changes.
    #[test]
    fn a_launch_is_the_first_time_that_the_clock_matches(
        name in prop::sample::select(&["America/New_York", "Australia/Lord_Howe", "America/Santiago"][..]),
        change in 0..4_usize,
        quarters_before in 1..200_i64,
        hour in prop::sample::select(&[23, 0, 1, 2, 3_i8][..]),
        minute in prop::sample::select(&[0, 15, 30, 45_i8][..]),
    ) {
        let (zone, at) = (zone(name).unwrap(), |second| jiff::Timestamp::from_second(second).unwrap());
        let change = zone.following(at(1_800_000_000)).nth(change).unwrap().timestamp();
        let start = change.as_second() - 900 * quarters_before;
        let expected = (1..).map(|quarter| start + 900 * quarter).find(|second| {
            let shown = zone.to_datetime(at(*second));
            (shown.hour(), shown.minute()) == (hour, minute)
        });
        let timetable = timetable(&[&format!("{minute} {hour} * * *")], name);
        let next = timetable.next_after(Timestamp(start * NANOSECONDS_PER_SECOND));
        prop_assert_eq!(next.map(Timestamp::second), expected);
    }
}
