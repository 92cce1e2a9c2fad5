//! Who may do what with an agent. None of it widens anyone's access to data.

use cortex_host_ops::{AgentAccess, Person};

use crate::error::Error;
use crate::text::is_invisible;
use crate::upstream::tools::MAX_USER_ID;

const MAX_SHARES: usize = 500;

/// What a caller may do with an agent. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Rights {
    /// Chat with it, and delegate to it.
    Use,
    /// Change the manifest, the visibility and the shares.
    Edit,
    /// Name the owner.
    Administer,
}

impl Rights {
    pub(super) fn of(person: &Person, is_admin: bool, access: &AgentAccess) -> Option<Self> {
        let is = |named: &Person| named.is(person);
        match () {
            () if is_admin => Some(Self::Administer),
            () if is(&access.owner) => Some(Self::Edit),
            () => (!access.is_private || access.shares.iter().any(is)).then_some(Self::Use),
        }
    }
}

pub(super) fn checked_access(access: AgentAccess) -> Result<AgentAccess, Error> {
    let is_unfit = |Person { subject, .. }: &Person| subject.len() > MAX_USER_ID || subject.contains(is_invisible);
    if access.shares.iter().chain([&access.owner]).any(is_unfit) {
        return Err(Error::invalid(format!("A user's id has at most {MAX_USER_ID} bytes, all of them visible.")));
    }
    if access.shares.len() > MAX_SHARES {
        return Err(Error::invalid(format!("An agent can be shared with at most {MAX_SHARES} users.")));
    }
    Ok(access)
}
