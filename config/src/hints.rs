//! The wording that helps someone who got a name wrong.

const MAX_QUOTED: usize = 100;
const MAX_SUGGESTIONS: usize = 3;

/// A status message travels in an HTTP/2 header, of which many clients take only 8 KiB, with up to three bytes for each.
const MAX_LISTING_BYTES: usize = 1500;

/// A caller's text in quotes, cut short if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED) {
        Some((end, _)) => format!("'{}…'", &text[..end]),
        None => format!("'{text}'"),
    }
}

/// The candidates that are most like `wrong`, best first.
pub fn nearest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let plain = |name: &str| name.chars().take(MAX_QUOTED).filter(|c| *c != '_').flat_map(char::to_lowercase).collect();
    let wrong: String = plain(wrong);
    let likeness = |candidate: &str| {
        let candidate: String = plain(candidate);
        let overlaps = wrong.len().min(candidate.len()) >= 3
            && wrong.len() <= 2 * candidate.len() + 2
            && (candidate.contains(&wrong) || wrong.contains(&candidate));
        strsim::normalized_damerau_levenshtein(&wrong, &candidate).max(if overlaps { 0.6 } else { 0.0 })
    };
    let mut scored: Vec<_> = candidates.into_iter().map(|name| (likeness(name), name)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let good_enough = scored.first().map_or(1.0, |(best, _)| (best - 0.15).max(0.6));
    scored
        .into_iter()
        .take_while(|(score, _)| *score >= good_enough)
        .take(MAX_SUGGESTIONS)
        .map(|(_, name)| name)
        .collect()
}

/// A sentence that offers the nearest candidates, or else lists them as `what`.
pub fn suggestion<'a>(wrong: &str, what: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<_> = candidates.into_iter().collect();
    let near: Vec<_> = nearest(wrong, candidates.iter().copied()).into_iter().map(quoted).collect();
    if !near.is_empty() {
        format!("Did you mean {}?", near.join(" or "))
    } else if candidates.is_empty() {
        format!("There are no {what}.")
    } else {
        format!("The {what} are {}.", listing(candidates))
    }
}

/// The entries between commas, as many as fit.
pub fn listing<T: AsRef<str>>(entries: impl IntoIterator<Item = T>) -> String {
    let mut entries = entries.into_iter();
    let mut text = String::new();
    while let Some(entry) = entries.next() {
        if text.len() + entry.as_ref().len() > MAX_LISTING_BYTES {
            return format!("{text} and {} more", entries.count() + 1);
        }
        text.push_str(if text.is_empty() { "" } else { ", " });
        text.push_str(entry.as_ref());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const COLUMNS: [&str; 5] = ["id", "total", "placedAt", "billingCity", "billingCountry"];

    #[test]
    fn offers_the_nearest_or_else_all() {
        let offer = |wrong| suggestion(wrong, "columns", COLUMNS);
        assert_eq!(offer("totl"), "Did you mean 'total'?");
        assert_eq!(offer("PLACED_AT"), "Did you mean 'placedAt'?");
        assert_eq!(offer("country"), "Did you mean 'billingCountry'?");
        assert_eq!(offer("weight"), "The columns are id, total, placedAt, billingCity, billingCountry.");
    }

    #[test]
    fn long_text_is_cut() {
        assert_eq!(quoted(&"é".repeat(5000)).chars().count(), 103);
        assert!(listing(vec!["name"; 1000]).ends_with("name and 750 more"));
    }
}
