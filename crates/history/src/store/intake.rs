//! Taking in a batch of version 1's entities. One that is refused leaves the others alone.

use creel_timeline::{Application, Attempt, DEFAULT_DOMAIN, Entity};

use super::containers::Ledger;
use super::domains::Rights;
use super::entities::{self, domain_of};
use super::record::{Content, Record, check_names, is_the_managers};
use super::{Connection, Error, Outcome, applications};
use crate::viewer::Viewer;

/// What lives is never too old.
const STILL_LIVE: i64 = i64::MAX;

/// Hadoop's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    NoStartTime = 1,
    Unstorable = 2,
    AccessDenied = 4,
    ForbiddenRelation = 6,
    Expired = 7,
}

#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) kind: String,
    pub(crate) id: String,
    pub(crate) code: Code,
    pub(crate) why: String,
}

type Verdict = Result<(), (Code, String)>;

pub(crate) struct Intake<'a> {
    connection: &'a mut Connection,
    viewer: &'a Viewer,
    rights: Rights<'a>,
    ledger: Ledger,
    now: i64,
    refusals: Vec<Refusal>,
}

impl<'a> Intake<'a> {
    pub(crate) fn new(
        connection: &'a mut Connection,
        viewer: &'a Viewer,
        now: i64,
    ) -> Outcome<Self> {
        let ledger = Ledger::new(connection)?;
        Ok(Self {
            connection,
            viewer,
            rights: Rights::new(viewer),
            ledger,
            now,
            refusals: Vec::new(),
        })
    }

    /// It fails only if the store does.
    pub(crate) fn take(&mut self, Record { kind, id, content }: Record) -> Outcome<()> {
        let refusal = match self.put(&kind, content) {
            Ok(verdict) => verdict.err(),
            Err(Error::Invalid(why)) => Some((Code::Unstorable, why)),
            Err(failure) => return Err(failure),
        };
        self.refusals.extend(refusal.map(|(code, why)| Refusal { kind, id, code, why }));
        Ok(())
    }

    pub(crate) fn finish(self) -> Outcome<Vec<Refusal>> {
        self.ledger.close(self.connection).map(|()| self.refusals)
    }

    fn put(&mut self, kind: &str, content: Content) -> Outcome<Verdict> {
        if is_the_managers(kind) && !self.viewer.is_trusted {
            let why = "only those in yarn.admin.acl may put this type";
            return Ok(Err((Code::AccessDenied, why.to_owned())));
        }
        match content {
            Content::Unreadable(why) => Err(Error::Invalid(why)),
            Content::Entity(entity) => self.merge(entity),
            Content::Container(id, container) => {
                let is_kept = self.ledger.put(self.connection, id, container)?;
                Ok(is_kept
                    .then_some(())
                    .ok_or_else(|| (Code::Expired, "it is older than what is kept".to_owned())))
            }
        }
    }

    fn merge(&mut self, mut entity: Entity) -> Outcome<Verdict> {
        let (related, domain) = (std::mem::take(&mut entity.related), entity.domain.take());
        let related: Vec<_> =
            related.iter().flat_map(|(kind, ids)| ids.iter().map(move |id| (kind, id))).collect();
        for (kind, id) in &related {
            check_names(kind, id)
                .map_err(|why| Error::Invalid(format!("a related entity: {why}")))?;
        }
        let domain =
            domain.filter(|domain| !domain.is_empty()).unwrap_or(DEFAULT_DOMAIN.to_owned());
        let mut whole = self.load_or_start(&entity.kind, &entity.id, entity.earliest(), &domain)?;
        if whole.start.is_none() {
            return Ok(Err((
                Code::NoStartTime,
                "it is new, and has no start time and no event".to_owned(),
            )));
        }
        if domain_of(&whole) != domain || !self.rights.may_write(self.connection, &domain)? {
            let why = format!(
                "it is not for this caller to write in the domain {domain:?}, or is in another"
            );
            return Ok(Err((Code::AccessDenied, why)));
        }
        // An outbox may be emptied long after another ResourceManager has taken over.
        if is_the_managers(&entity.kind) && entity.finished_at() < whole.finished_at() {
            entity.info.retain(|name, _| !whole.info.contains_key(name));
        }
        whole.merge(entity);
        self.save(&whole)?;
        // A relation is shown on the entity that it names.
        let mut verdict = Ok(());
        for (kind, id) in related {
            let mut other = self.load_or_start(kind, id, whole.start, &domain)?;
            if domain_of(&other) != domain || is_the_managers(kind) {
                verdict = Err((Code::ForbiddenRelation, format!("it cannot be related to {id}")));
            } else if other.related.entry(whole.kind.clone()).or_default().insert(whole.id.clone())
            {
                self.save(&other)?;
            }
        }
        Ok(verdict)
    }

    fn load_or_start(
        &mut self,
        kind: &str,
        id: &str,
        start: Option<i64>,
        domain: &str,
    ) -> Outcome<Entity> {
        let new = || Entity {
            kind: kind.to_owned(),
            id: id.to_owned(),
            start,
            domain: Some(domain.to_owned()),
            ..Entity::default()
        };
        Ok(entities::load(self.connection, kind, id)?.unwrap_or_else(new))
    }

    fn save(&mut self, entity: &Entity) -> Outcome<()> {
        let application = Some(entity)
            .filter(|own| own.kind == Application::KIND)
            .and_then(Application::from_entity);
        let attempt =
            Some(entity).filter(|own| own.kind == Attempt::KIND).and_then(Attempt::from_entity);
        let aged_from = match (&application, attempt) {
            (Some(application), _) => application.end.as_ref().map_or(STILL_LIVE, |end| end.at),
            (_, Some(attempt)) => attempt.end.map_or(STILL_LIVE, |end| end.at),
            _ => self.now,
        };
        entities::save(self.connection, entity, aged_from, self.now)?;
        let Some(application) = application else { return Ok(()) };
        applications::index(self.connection, &application)?;
        self.ledger.note_application(self.connection, &application)
    }
}
