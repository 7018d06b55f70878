//! The `network` key: `true`, `false` or a list of hosts.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor, value::SeqAccessDeserializer},
};
use zmcp_common::hosts::HostList;

#[derive(Clone, Debug, PartialEq)]
pub enum NetworkGrant {
    /// Every host and every local socket.
    Any,
    /// An empty list means no network.
    Hosts(HostList),
}

impl NetworkGrant {
    pub fn is_none(&self) -> bool {
        *self == false.into()
    }
}

impl From<bool> for NetworkGrant {
    fn from(is_granted: bool) -> Self {
        if is_granted {
            Self::Any
        } else {
            Self::Hosts(HostList::default())
        }
    }
}

/// Writes the value as the config would.
impl fmt::Display for NetworkGrant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Hosts(HostList(hosts)) if !hosts.is_empty() => {
                f.write_str(&super::quote_list(hosts))
            }
            _ => write!(f, "{}", *self == Self::Any),
        }
    }
}

// An untagged enum would lose the reason that an entry is wrong.
impl<'de> Deserialize<'de> for NetworkGrant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FlagOrList)
    }
}

struct FlagOrList;

impl<'de> Visitor<'de> for FlagOrList {
    type Value = NetworkGrant;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("true, false or a list of hosts such as [\"api.example.com\"]")
    }

    fn visit_bool<E>(self, is_granted: bool) -> Result<NetworkGrant, E> {
        Ok(is_granted.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, entries: A) -> Result<NetworkGrant, A::Error> {
        let hosts = Vec::deserialize(SeqAccessDeserializer::new(entries))?;
        Ok(NetworkGrant::Hosts(HostList(hosts)))
    }
}
