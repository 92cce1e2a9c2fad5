//! The scalar functions. Each is one row here, and one line in each engine's `Dialect::function`.

use cortex_host_proto::query::v1 as wire;

use crate::value::Type;

/// Makes [`Function`] from the rows. A function that `query.proto` has and the table lacks does not compile.
macro_rules! functions {
    ($($name:ident($($parameter:ident),*) -> $returns:expr,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Function {
            $($name),+
        }

        impl Function {
            /// `None` for `coalesce`, whose arguments share a type as those of `case` do.
            pub(crate) fn of(function: wire::Function) -> Option<Self> {
                match function {
                    wire::Function::Unspecified | wire::Function::Coalesce => None,
                    $(wire::Function::$name => Some(Self::$name),)+
                }
            }

            pub(crate) fn name(self) -> String {
                match self {
                    $(Self::$name => wire::Function::$name.json_name(),)+
                }
            }

            pub(crate) fn signature(self) -> (&'static [Parameter], Returns) {
                match self {
                    $(Self::$name => (&[$(Parameter::$parameter),*], $returns),)+
                }
            }
        }
    };
}

functions! {
    Lower(Text) -> Returns::Type(Type::Text),
    Upper(Text) -> Returns::Type(Type::Text),
    Trim(Text) -> Returns::Type(Type::Text),
    Length(Text) -> Returns::Type(Type::Integer),
    Abs(Number) -> Returns::FirstArgument,
    Round(Number, Digits) -> Returns::FirstArgument,
}

/// What an argument must be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Parameter {
    Text,
    Number,
    /// A literal count of decimal digits, which is 0 if it is left out. It comes last.
    Digits,
}

/// The type of a function's result.
pub(crate) enum Returns {
    Type(Type),
    /// The type of the first argument.
    FirstArgument,
}
