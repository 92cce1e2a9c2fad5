//! What the catalog must know of an engine before any query: how its SQL is read, and which types it can read.
//!
//! A *form* is static SQL with `@0`, `@1`, … where its arguments go. A form for a value binds as tightly as a
//! function call, so that any form may stand inside any other.

use crate::schema::Storage;
use crate::value::Type;

/// What it takes to read an engine's SQL.
#[derive(Clone, Copy)]
pub(crate) struct Syntax {
    pub(crate) parser: &'static dyn sqlparser::dialect::Dialect,
    pub(crate) identifier_quote: char,
    /// Whether a name without quotes is in lower case, and one with quotes exact. Otherwise case is ignored.
    pub(crate) folds_names: bool,
    pub(crate) parameter_marks: &'static str,
    /// Whether `[name]` is an identifier.
    pub(crate) brackets_quote: bool,
    /// Whether a backslash escapes in every string.
    pub(crate) backslashes_escape: bool,
    /// Whether `#` starts a comment, and `--` only before a space.
    pub(crate) hash_comments: bool,
    pub(crate) conversion: Conversion,
}

/// When text that meets a number is taken for one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Conversion {
    Never,
    /// In arithmetic, and against a numeric column if it looks like one.
    ByAffinity,
    /// So `'abc' = 0` holds.
    Always,
}

/// How an operand that holds a claim, or meets one, is made exact. A dialect has a form for each that it needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exactness {
    /// As text that equals only itself.
    Text,
    /// As something that equals a number only if it is that integer's plain spelling.
    EqualNumber,
    /// As the integer that it plainly spells, or else null.
    Integer,
    /// As the left side of an `IN` whose list holds a string claim.
    Member,
}

/// The part of an engine's dialect that the catalog uses.
pub(crate) trait Grammar: Send + Sync {
    fn syntax(&self) -> Syntax;

    /// The form that makes an operand in the operator's SQL exact, or `None` if it is so already.
    fn exactness(&self, exactness: Exactness) -> Option<&'static str>;

    /// For an engine whose `LIKE` always ignores case: the form of a function that does not, given a row of the text and
    /// the pattern. The pattern starts with its escape character, and the second form makes that U+0001.
    fn exact_like(&self) -> Option<[&'static str; 2]> {
        None
    }

    /// The form that reads a stored value as a type, or `None` if the engine cannot.
    ///
    /// It never fails: a value that is not of the type is null.
    fn reading(&self, storage: &Storage, ty: Type) -> Option<&'static str>;

    /// How a computed column of this type is held, and the form that makes it so.
    fn computed(&self, ty: Type) -> (Storage, &'static str);
}
