//! Who may do what with an agent. None of it widens anyone's access to data.

use cortex_host_ops::{Access, Person};

use crate::refusal::Refusal;
use crate::text::is_invisible;
use crate::tools::MAX_USER_ID;

const MAX_SHARES: usize = 500;

/// Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Rights {
    Use,
    /// Change the manifest, the visibility and the shares.
    Edit,
    /// Name the owner.
    Administer,
}

impl Rights {
    pub(super) fn of(person: &Person, is_admin: bool, access: &Access) -> Option<Self> {
        let is = |named: &Person| named.is(person);
        match () {
            () if is_admin => Some(Self::Administer),
            () if is(&access.owner) => Some(Self::Edit),
            () => (!access.is_private || access.shares.iter().any(is)).then_some(Self::Use),
        }
    }
}

pub(crate) fn checked_access(access: Access) -> Result<Access, Refusal> {
    let is_unfit = |Person { subject, .. }: &Person| subject.len() > MAX_USER_ID || subject.contains(is_invisible);
    if access.shares.iter().chain([&access.owner]).any(is_unfit) {
        return Err(Refusal::invalid(format!("A user's id has at most {MAX_USER_ID} bytes, all of them visible.")));
    }
    if access.shares.len() > MAX_SHARES {
        return Err(Refusal::invalid(format!("An agent can be shared with at most {MAX_SHARES} users.")));
    }
    Ok(access)
}
