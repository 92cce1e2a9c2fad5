//! Text that a person is asked to judge must show what it holds.

use unicode_general_category::{GeneralCategory, get_general_category};

/// Whether it shows nothing, or changes how its neighbours show, as a bidirectional override does.
pub(crate) fn is_invisible(character: char) -> bool {
    use GeneralCategory::{Control, Format, LineSeparator, ParagraphSeparator};
    matches!(get_general_category(character), Control | Format | LineSeparator | ParagraphSeparator)
}
