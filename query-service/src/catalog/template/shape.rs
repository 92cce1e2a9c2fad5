//! What kind of value an expression in the operator's SQL has, and which claim that is made from.

use super::Kind;
use crate::schema::{Affinity, Storage, TableColumn};

#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    /// A null has none.
    pub(super) kind: Option<Kind>,
    /// The number of a mention, and whether that claim is a string or a UUID. One that is comes before any other.
    pub(super) claim: Option<(usize, bool)>,
}

impl Shape {
    pub(super) const UNKNOWN: Self = Self::of(Kind::Unknown);

    pub(super) const fn of(kind: Kind) -> Self {
        Self { kind: Some(kind), claim: None }
    }

    pub(super) fn of_column(column: &TableColumn) -> Self {
        use Storage::*;
        let is_number = column.ty.as_ref().is_ok_and(|ty| ty.is_number());
        Self::of(match column.storage {
            Integer | Unsigned | Year | Decimal | BoundedDecimal | Single | Double => Kind::Number,
            Loose(Affinity::Numeric, _) if is_number => Kind::Number,
            Loose(Affinity::Numeric, _) => Kind::LooseText,
            Text | PaddedText | CaselessText(_) | Encoded(_) | Labelled(..) | Bytes | Loose(Affinity::Text, _) => {
                Kind::Text
            }
            PackedUuid => Kind::PackedUuid,
            _ => Kind::Other,
        })
    }

    /// The shape of one value that may be any of `all`. MySQL makes it text if any of them is.
    pub(super) fn merged(all: impl IntoIterator<Item = Self>) -> Self {
        let all: Vec<_> = all.into_iter().collect();
        let has_text = all.iter().any(|shape| shape.kind == Some(Kind::Text));
        let agreed = Self::agreed(all);
        if has_text { agreed.as_kind(Kind::Text) } else { agreed }
    }

    /// The common shape of values that are each compared by themselves.
    pub(super) fn agreed(all: impl IntoIterator<Item = Self>) -> Self {
        all.into_iter().fold(Self { kind: None, claim: None }, |so_far, next| Self {
            kind: match (so_far.kind, next.kind) {
                (Some(one), Some(other)) if one != other => Some(Kind::Unknown),
                (one, other) => one.or(other),
            },
            claim: [next.claim, so_far.claim].into_iter().flatten().max_by_key(|(_, is_text)| *is_text),
        })
    }

    /// The mention of a string or a UUID whose text may still be in it.
    pub(super) fn text_claim(self) -> Option<usize> {
        self.claim.filter(|(_, is_text)| *is_text && self.kind != Some(Kind::Number)).map(|(mention, _)| mention)
    }

    pub(super) fn as_kind(self, kind: Kind) -> Self {
        Self { kind: Some(kind), ..self }
    }
}
