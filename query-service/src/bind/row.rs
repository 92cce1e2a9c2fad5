//! The answer's row as it grows, and what a reference means at each stage.

use cortex_host_proto::query::v1 as wire;
use indexmap::IndexMap;

use super::Binder;
use super::clock::REZONING_NODES;
use crate::expr::{Expr, Node, Operation, Predicate, Test};
use crate::failure::{Outcome, refuse};
use crate::names::{quoted, suggestion};
use crate::value::Value;

/// Below what any engine allows in one `SELECT`, with room for sort keys.
const MAX_KEYS: usize = 1000;

/// Repeating this much text costs the database about as much as repeating a node.
const TEXT_BYTES_PER_NODE: usize = 64;

#[derive(Default)]
pub(super) struct Row<'c> {
    keys: IndexMap<String, Expr<'c>>,
    /// How many of the keys a reference may name. A stage cannot read the keys that it adds itself.
    readable: usize,
    sources_hidden: bool,
}

#[derive(Clone, Copy)]
enum Origin {
    Select,
    Aggregate,
    Window,
    Compute,
}

impl<'c> Row<'c> {
    pub(super) fn add(&mut self, key: &str, expr: Expr<'c>) -> Outcome<()> {
        if self.keys.len() == MAX_KEYS {
            return refuse(format!("A row has at most {MAX_KEYS} keys."));
        }
        match self.keys.insert(key.to_owned(), expr) {
            Some(_) => refuse(format!("The row already has the key {}. Give this one another name.", quoted(key))),
            None => Ok(()),
        }
    }

    /// Lets the next stage read every key so far.
    pub(super) fn reveal(&mut self) {
        self.readable = self.keys.len();
    }

    /// After grouping, only the row is left.
    pub(super) fn hide_sources(&mut self) {
        self.sources_hidden = true;
    }

    pub(super) fn position(&self, key: &str) -> Option<usize> {
        self.keys.get_index_of(key)
    }

    pub(super) fn into_keys(self) -> Vec<(String, Expr<'c>)> {
        self.keys.into_iter().collect()
    }

    fn readable_keys(&self) -> impl Iterator<Item = &str> {
        self.keys.keys().take(self.readable).map(String::as_str)
    }
}

impl<'c> Binder<'c, '_> {
    /// A key of the row, or else a source column.
    pub(super) fn reference(&mut self, name: &str) -> Outcome<Expr<'c>> {
        if let Some(position) = self.row.position(name).filter(|position| *position < self.row.readable) {
            // An alias is written out again wherever it is named, so a small query could become a huge statement.
            self.count_nodes(weight(&self.row.keys[position]))?;
            return Ok(self.row.keys[position].clone());
        }
        self.count_nodes(1)?;
        if (self.row.sources_hidden || !self.sources.has_own_column(name))
            && let Some(advice) = self.alias_origin(name).map(Origin::advice)
        {
            return refuse(format!("{} cannot be read here: {advice}", quoted(name)));
        }
        if self.row.sources_hidden {
            return refuse(format!(
                "{} is not in the grouped row, which has only the group keys and the aliases. {}",
                quoted(name),
                suggestion(name, "names", self.row.readable_keys()),
            ));
        }
        self.sources.column(name, self.row.readable_keys())
    }

    /// Counts what writing an operand a second time adds to the statement. A plain column adds nothing to speak of.
    pub(super) fn count_repeat(&mut self, expr: &Expr<'c>) -> Outcome<()> {
        self.count_nodes(weight(expr) - 1)
    }

    /// Which stage defines this alias, whether it has been bound yet or not.
    fn alias_origin(&self, name: &str) -> Option<Origin> {
        if name.contains('.') {
            return None;
        }
        let query = self.query;
        let among = |items: &[wire::Item]| items.iter().any(|item| item.alias.as_deref() == Some(name));
        let defines = [
            (among(&query.select) || among(&query.group_by), Origin::Select),
            (query.aggregate.iter().any(|aggregate| aggregate.alias == name), Origin::Aggregate),
            (query.window.iter().any(|window| window.alias == name), Origin::Window),
            (among(&query.compute), Origin::Compute),
        ];
        defines.into_iter().find_map(|(defines, origin)| defines.then_some(origin))
    }
}

impl Origin {
    fn advice(self) -> &'static str {
        match self {
            Self::Select => "it is an alias, and this stage reads only the dataset's columns. Repeat its expression.",
            Self::Aggregate => "it is an aggregate. Test it in having, or build on it in window or compute.",
            Self::Window => "it is a window's alias. Test it in qualify, or build on it in compute.",
            Self::Compute => "it is a computed alias. Test it in qualify, or repeat its expression.",
        }
    }
}

fn weight(expr: &Expr<'_>) -> usize {
    let mut nodes = 0;
    expr.walk(&mut |inner| {
        nodes += match &inner.node {
            Node::Literal(value) => value_weight(value),
            Node::Apply(Operation::Rezone(..), _) => REZONING_NODES,
            Node::Cases(branches, _) => 1 + branches.iter().map(|(when, _)| own_weight(when)).sum::<usize>(),
            _ => 1,
        };
    });
    nodes
}

/// Leaves out the operands, which the walk over the expression reaches.
fn own_weight(predicate: &Predicate<'_>) -> usize {
    1 + match predicate {
        Predicate::All(parts) | Predicate::Any(parts) => parts.iter().map(own_weight).sum(),
        Predicate::Test(_, Test::Match { text, .. }) => 1 + text.len() / TEXT_BYTES_PER_NODE,
        Predicate::Test(_, test) => test.values().iter().map(value_weight).sum(),
        Predicate::Compare(..) => 0,
    }
}

fn value_weight(value: &Value) -> usize {
    match value {
        Value::Text(text) => 1 + text.len() / TEXT_BYTES_PER_NODE,
        _ => 1,
    }
}
