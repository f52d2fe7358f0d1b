//! Domains: who may read and write the entities of version 1.

use std::collections::BTreeMap;

use creel_timeline::{DEFAULT_DOMAIN, or_default};
use serde::{Deserialize, Serialize};

use super::database::{cells, indexable};
use super::{Connection, Error, Outcome};
use crate::viewer::Viewer;

const MAX_LISTED: i64 = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Domain {
    #[serde(deserialize_with = "or_default")]
    pub(crate) id: String,
    description: Option<String>,
    #[serde(deserialize_with = "or_default")]
    owner: String,
    #[serde(deserialize_with = "or_default")]
    readers: String,
    #[serde(deserialize_with = "or_default")]
    writers: String,
    #[serde(alias = "createdTime", deserialize_with = "or_default")]
    createdtime: i64,
    #[serde(alias = "modifiedTime", deserialize_with = "or_default")]
    modifiedtime: i64,
}

fn find(connection: &mut Connection, id: &str) -> Outcome<Option<Domain>> {
    connection
        .row("SELECT body FROM domains WHERE id = ?1", cells![id])?
        .map(|row| row.json(0))
        .transpose()
}

/// Only its owner may see or change a domain itself.
pub(crate) fn get(connection: &mut Connection, viewer: &Viewer, id: &str) -> Outcome<Domain> {
    let domain = find(connection, id)?.filter(|domain| viewer.is_among(&domain.owner, ""));
    domain.ok_or_else(|| Error::NotFound(format!("there is no domain {id:?}")))
}

/// Newest first.
pub(crate) fn of_owner(
    connection: &mut Connection,
    viewer: &Viewer,
    owner: &str,
) -> Outcome<Vec<Domain>> {
    let rows = connection
        .rows("SELECT body FROM domains WHERE owner = ?1 LIMIT ?2", cells![owner, MAX_LISTED])?;
    let visible = rows.iter().filter(|_| viewer.is_among(owner, ""));
    let mut domains = visible.map(|row| row.json(0)).collect::<Outcome<Vec<Domain>>>()?;
    domains.sort_by_key(|domain| std::cmp::Reverse(domain.createdtime));
    Ok(domains)
}

pub(crate) fn put(
    connection: &mut Connection,
    viewer: &Viewer,
    mut domain: Domain,
    now: i64,
) -> Outcome<()> {
    if matches!(&*domain.id, "" | DEFAULT_DOMAIN) || indexable(&domain.id) != domain.id {
        return Err(Error::Invalid(format!(
            "a domain needs an id of up to 512 bytes, other than {DEFAULT_DOMAIN}"
        )));
    }
    (domain.owner, domain.createdtime) = match find(connection, &domain.id)? {
        Some(earlier) if viewer.is_among(&earlier.owner, "") => {
            (earlier.owner, earlier.createdtime)
        }
        Some(_) => {
            return Err(Error::Denied(format!("the domain {:?} is another user's", domain.id)));
        }
        None => (viewer.caller.user.to_string(), now),
    };
    domain.modifiedtime = now;
    connection.execute(
        "INSERT INTO domains VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET body = excluded.body",
        cells![&*domain.id, indexable(&domain.owner), &*serde_json::json!(domain).to_string()],
    )
}

/// One caller's rights, remembered through one request.
pub(super) struct Rights<'a> {
    viewer: &'a Viewer,
    known: BTreeMap<String, Option<Domain>>,
}

impl<'a> Rights<'a> {
    pub(super) fn new(viewer: &'a Viewer) -> Self {
        Self { viewer, known: BTreeMap::new() }
    }

    fn admits(
        &mut self,
        connection: &mut Connection,
        id: &str,
        list: fn(&Domain) -> &str,
    ) -> Outcome<bool> {
        if self.viewer.is_trusted || id == DEFAULT_DOMAIN {
            return Ok(true);
        }
        if !self.known.contains_key(id) {
            self.known.insert(id.to_owned(), find(connection, id)?);
        }
        Ok(self.known[id]
            .as_ref()
            .is_some_and(|domain| self.viewer.is_among(&domain.owner, list(domain))))
    }

    pub(super) fn may_read(&mut self, connection: &mut Connection, id: &str) -> Outcome<bool> {
        self.admits(connection, id, |domain| &domain.readers)
    }

    pub(super) fn may_write(&mut self, connection: &mut Connection, id: &str) -> Outcome<bool> {
        self.admits(connection, id, |domain| &domain.writers)
    }
}
